//! What the monitor sleeps on. It dozes, with no time limit, only while every worker is idle.

use crate::sync::{AtomicBool, AtomicU32, SeqCst};
use crate::sys::shared_futex;

pub struct Bell {
    /// Odd, unless the kernel has cleared it at a carrier's death.
    rings: AtomicU32,
    is_dozing: AtomicBool,
}

impl Default for Bell {
    fn default() -> Self {
        Self { rings: AtomicU32::new(1), is_dozing: AtomicBool::new(false) }
    }
}

impl Bell {
    pub fn ring(&self) {
        self.rings.fetch_add(2, SeqCst);
        shared_futex::wake_sleeper(&self.rings);
    }

    /// Runs `work`. The kernel rings if the calling kernel thread is killed meanwhile.
    pub fn reporting_death(&'static self, work: impl FnOnce()) {
        shared_futex::clear_at_exit(Some(&self.rings));
        work();
        shared_futex::clear_at_exit(None);
    }

    /// Called by a worker after it has marked itself awake. Pairs with the last look in `doze`.
    #[inline]
    pub fn ring_if_dozing(&self) {
        if self.is_dozing.load(SeqCst) && self.is_dozing.swap(false, SeqCst) {
            self.ring();
        }
    }

    /// Read before the monitor looks round, so that a later ring cuts its next sleep short.
    /// Also says whether a carrier has died since the last reading.
    pub fn rings(&self) -> (u32, bool) {
        let rings = self.rings.fetch_or(1, SeqCst);
        (rings | 1, rings & 1 == 0)
    }

    pub fn nap(&self, rings: u32, nanoseconds: u64) {
        shared_futex::sleep_on(&self.rings, rings, Some(nanoseconds));
    }

    pub fn doze(&self, rings: u32, are_all_idle: impl FnOnce() -> bool) {
        self.is_dozing.store(true, SeqCst);
        if are_all_idle() {
            shared_futex::sleep_on(&self.rings, rings, None);
        }
        self.is_dozing.store(false, SeqCst);
    }
}
