//! A worker's run queue, and whether the worker is awake to serve it.
//!
//! Both change under one lock. So a worker sees a new fiber before it sleeps, or whoever added the
//! fiber sees it asleep.

use super::queue::RunQueue;
use crate::sync::{AtomicU8, AtomicUsize, Mutex, Relaxed, SeqCst};

pub const AWAKE: u8 = 0;
pub const ASLEEP: u8 = 1;
/// It has no carrier yet.
pub const NO_CARRIER: u8 = 2;

pub struct Inbox {
    queue: Mutex<RunQueue>,
    /// A copy of the queue's `runnable`, for readers that can bear a stale one and want no lock.
    pub backlog: AtomicUsize,
    pub status: AtomicU8,
}

impl Default for Inbox {
    fn default() -> Self {
        Self { queue: Mutex::default(), backlog: AtomicUsize::new(0), status: AtomicU8::new(NO_CARRIER) }
    }
}

impl Inbox {
    /// Only while the scheduler is stopped.
    pub(super) fn reopen(&self) {
        self.status.store(NO_CARRIER, SeqCst);
    }

    #[inline]
    pub fn backlog(&self) -> usize {
        self.backlog.load(Relaxed)
    }

    #[inline]
    pub fn is_idle(&self) -> bool {
        self.status.load(SeqCst) != AWAKE
    }

    /// For a change that needs no waking: it takes fibers away, or comes from the worker's own loop.
    #[inline(always)]
    pub(super) fn edit<T>(&self, change: impl FnOnce(&mut RunQueue) -> T) -> T {
        let mut queue = self.queue.lock();
        let result = change(&mut queue);
        self.backlog.store(queue.runnable(), Relaxed);
        result
    }

    /// Also marks the worker awake. Returns its old status, and the caller must then wake it.
    #[inline(always)]
    pub(super) fn edit_and_mark_awake(&self, change: impl FnOnce(&mut RunQueue)) -> u8 {
        self.edit(|queue| {
            change(queue);
            let status = self.status.load(Relaxed);
            if status != AWAKE {
                // Comes before the look in `Wakeup::wake_if_idle`.
                self.status.store(AWAKE, SeqCst);
            }
            status
        })
    }

    /// Marks the worker asleep. False if it has a fiber to run.
    pub(super) fn try_sleep(&self) -> bool {
        let mut queue = self.queue.lock();
        if queue.runnable() != 0 {
            return false;
        }
        queue.shrink();
        self.status.store(ASLEEP, SeqCst);
        true
    }
}
