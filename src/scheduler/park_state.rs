//! The word through which a fiber parks and is woken.
//!
//! A wake always leaves `NOTIFIED`, and a park succeeds only from `RUNNING`. So a wake that comes
//! first makes the park fail, and of the wakes that come after it exactly one sees `PARKED`.

use crate::sync::{AtomicU32, Relaxed, SeqCst};

const RUNNING: u32 = 0;
const NOTIFIED: u32 = 1;
pub(crate) const PARKED: u32 = 2;
const SLEEPING: u32 = 3;

#[derive(Default)]
#[repr(transparent)]
pub struct ParkState(AtomicU32);

/// What is left for the waker to do.
#[derive(Debug, PartialEq, Eq)]
pub enum Woken {
    Nothing,
    /// Put the fiber in a run queue.
    Schedule,
    /// Wake the kernel thread that sleeps on `word`.
    WakeThread,
}

impl ParkState {
    /// Called by the carrier, off the fiber's stack. False if the fiber must run again.
    #[inline]
    pub fn try_park(&self) -> bool {
        self.0.compare_exchange(RUNNING, PARKED, SeqCst, SeqCst).is_ok()
    }

    /// Called by a bound fiber. Gives the word and the value to sleep on, unless it was woken.
    pub fn try_sleep(&self) -> Option<(&AtomicU32, u32)> {
        self.0.compare_exchange(RUNNING, SLEEPING, SeqCst, SeqCst).ok()?;
        Some((&self.0, SLEEPING))
    }

    /// Called before the fiber runs on, and looks at what it waits for. A plain store could
    /// land after that look, and wipe out a wake that came between.
    #[inline]
    pub fn consume(&self) {
        self.0.swap(RUNNING, SeqCst);
    }

    #[inline]
    pub fn wake(&self) -> Woken {
        match self.0.swap(NOTIFIED, SeqCst) {
            PARKED => Woken::Schedule,
            SLEEPING => Woken::WakeThread,
            _ => Woken::Nothing,
        }
    }

    pub fn word(&self) -> &AtomicU32 {
        &self.0
    }

    pub fn is_parked(&self) -> bool {
        matches!(self.0.load(Relaxed), PARKED | SLEEPING)
    }
}
