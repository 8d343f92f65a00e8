//! What the monitor sleeps on. It sleeps with no time limit only while every worker is idle.

use crate::sync::{AtomicBool, AtomicU32, SeqCst};
use crate::sys::shared_futex;

pub struct Wakeup {
    /// Changes at every wake. It is odd, unless the kernel has cleared it at a carrier's death.
    count: AtomicU32,
    is_idle: AtomicBool,
}

impl Default for Wakeup {
    fn default() -> Self {
        Self { count: AtomicU32::new(1), is_idle: AtomicBool::new(false) }
    }
}

impl Wakeup {
    pub fn wake(&self) {
        self.count.fetch_add(2, SeqCst);
        shared_futex::wake_sleeper(&self.count);
    }

    /// Runs `work`. The kernel wakes the monitor if the calling kernel thread is killed meanwhile.
    pub fn reporting_death(&'static self, work: impl FnOnce()) {
        shared_futex::clear_at_exit(Some(&self.count));
        work();
        shared_futex::clear_at_exit(None);
    }

    /// Called by a worker after it has marked itself awake. Pairs with the last look in `sleep_while_idle`.
    #[inline]
    pub fn wake_if_idle(&self) {
        if self.is_idle.load(SeqCst) && self.is_idle.swap(false, SeqCst) {
            self.wake();
        }
    }

    /// Read before the monitor looks at the workers, so that a later wake cuts its next sleep short.
    /// Also says whether a carrier has died since the last reading.
    pub fn count(&self) -> (u32, bool) {
        let count = self.count.fetch_or(1, SeqCst);
        (count | 1, count & 1 == 0)
    }

    pub fn sleep_for(&self, count: u32, nanoseconds: u64) {
        shared_futex::sleep_on(&self.count, count, Some(nanoseconds));
    }

    pub fn sleep_while_idle(&self, count: u32, are_all_idle: impl FnOnce() -> bool) {
        self.is_idle.store(true, SeqCst);
        if are_all_idle() {
            shared_futex::sleep_on(&self.count, count, None);
        }
        self.is_idle.store(false, SeqCst);
    }
}
