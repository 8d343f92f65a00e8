//! What the monitor sleeps on. It dozes, with no time limit, only while every worker is idle.

use crate::sync::{AtomicBool, AtomicU32, SeqCst};
use crate::sys;

#[derive(Default)]
pub struct Bell {
    rings: AtomicU32,
    is_dozing: AtomicBool,
}

impl Bell {
    pub fn ring(&self) {
        self.rings.fetch_add(1, SeqCst);
        sys::wake_sleeper(&self.rings);
    }

    /// Called by a worker after it has marked itself awake. Pairs with the last look in `doze`.
    #[inline]
    pub fn ring_if_dozing(&self) {
        if self.is_dozing.load(SeqCst) && self.is_dozing.swap(false, SeqCst) {
            self.ring();
        }
    }

    /// Read before the monitor looks round, so that a later ring cuts its next sleep short.
    pub fn rings(&self) -> u32 {
        self.rings.load(SeqCst)
    }

    pub fn nap(&self, rings: u32, nanoseconds: u64) {
        sys::sleep_on(&self.rings, rings, Some(nanoseconds));
    }

    pub fn doze(&self, rings: u32, are_all_idle: impl FnOnce() -> bool) {
        self.is_dozing.store(true, SeqCst);
        if are_all_idle() {
            sys::sleep_on(&self.rings, rings, None);
        }
        self.is_dozing.store(false, SeqCst);
    }
}
