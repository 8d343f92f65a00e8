//! Keeps work that is tied to one worker from overlapping where it runs on kernel threads.

use std::collections::VecDeque;

use runtime::fiber::{Current, Fiber};
use runtime::scheduler;
use runtime::sync::Mutex;

/// The first in the queue holds it.
#[derive(Default)]
pub struct FairLock(Mutex<VecDeque<&'static Fiber>>);

impl FairLock {
    pub fn acquire(&self, fiber: Current) {
        self.0.lock().push_back(*fiber);
        while !self.0.lock().front().is_some_and(|&first| fiber.is(first)) {
            scheduler::park(fiber, None);
        }
    }

    /// Does nothing unless `fiber` holds it.
    pub fn release(&self, fiber: Current) {
        let mut queue = self.0.lock();
        if queue.front().is_some_and(|&first| fiber.is(first)) {
            queue.pop_front();
            if let Some(next) = queue.front() {
                scheduler::wake(next, None);
            }
        }
    }
}
