//! A worker's run queue, and whether the worker is awake to serve it.
//!
//! Both change under one lock. So a worker sees a new fiber before it rests, or whoever added the
//! fiber sees it resting.

use super::queue::RunQueue;
use crate::sync::{AtomicU8, AtomicUsize, Mutex, Relaxed, SeqCst};

pub const AWAKE: u8 = 0;
pub const ASLEEP: u8 = 1;
/// It has no carrier yet.
pub const UNSTAFFED: u8 = 2;

pub struct Inbox {
    queue: Mutex<RunQueue>,
    /// The queue's `runnable`, for those who only need a hint.
    pub backlog: AtomicUsize,
    pub rest: AtomicU8,
}

impl Default for Inbox {
    fn default() -> Self {
        Self { queue: Mutex::default(), backlog: AtomicUsize::new(0), rest: AtomicU8::new(UNSTAFFED) }
    }
}

impl Inbox {
    /// Only while the scheduler is stopped.
    pub(super) fn reopen(&self) {
        self.rest.store(UNSTAFFED, SeqCst);
    }

    #[inline]
    pub fn backlog(&self) -> usize {
        self.backlog.load(Relaxed)
    }

    #[inline]
    pub fn is_idle(&self) -> bool {
        self.rest.load(SeqCst) != AWAKE
    }

    /// For a change that needs no waking: it takes fibers away, or comes from the worker's own loop.
    #[inline(always)]
    pub(super) fn edit<T>(&self, change: impl FnOnce(&mut RunQueue) -> T) -> T {
        let mut queue = self.queue.lock();
        let result = change(&mut queue);
        self.backlog.store(queue.runnable(), Relaxed);
        result
    }

    /// Also marks the worker awake. Returns how it was resting, which the caller must then end.
    #[inline(always)]
    pub(super) fn edit_and_wake(&self, change: impl FnOnce(&mut RunQueue)) -> u8 {
        self.edit(|queue| {
            change(queue);
            let rest = self.rest.load(Relaxed);
            if rest != AWAKE {
                // Comes before the look in `Bell::ring_if_dozing`.
                self.rest.store(AWAKE, SeqCst);
            }
            rest
        })
    }

    /// Marks the worker asleep. False if it has a fiber to run.
    pub(super) fn try_rest(&self) -> bool {
        let mut queue = self.queue.lock();
        if queue.runnable() != 0 {
            return false;
        }
        queue.shrink();
        self.rest.store(ASLEEP, SeqCst);
        true
    }
}
