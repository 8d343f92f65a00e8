//! Keeps work that is tied to one worker from overlapping where it runs on kernel threads.

use std::collections::VecDeque;

use runtime::fiber::Fiber;
use runtime::scheduler;
use runtime::sync::Mutex;

/// A fair lock. The first in the queue holds it.
#[derive(Default)]
pub struct Baton(Mutex<VecDeque<&'static Fiber>>);

impl Baton {
    pub fn take(&self, fiber: &'static Fiber) {
        self.0.lock().push_back(fiber);
        while !self.0.lock().front().is_some_and(|&first| std::ptr::eq(first, fiber)) {
            scheduler::park(fiber, None);
        }
    }

    /// Does nothing unless `fiber` holds it.
    pub fn pass_on(&self, fiber: &Fiber) {
        let mut queue = self.0.lock();
        if queue.front().is_some_and(|&first| std::ptr::eq(first, fiber)) {
            queue.pop_front();
            queue.front().inspect(|next| scheduler::wake(next, None));
        }
    }
}
