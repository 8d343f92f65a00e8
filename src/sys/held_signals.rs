//! Signals that the trampoline has taken from the kernel, and that nobody has acted on yet.

use super::signals::{self, FAULTS, JOB_CONTROL, PROFILING, SignalSet, bit};
use crate::arch::signal_frame::SignalInfo;
use crate::sync::{AtomicU64, SeqCst, SignalSlot};

/// These can arrive while others are held, so each has a slot to itself.
const OWN_SLOT: SignalSet = FAULTS | JOB_CONTROL | PROFILING;

/// Safe to use in a signal handler and in the code that it interrupts.
pub struct HeldSignals {
    set: AtomicU64,
    slots: [SignalSlot<SignalInfo>; OWN_SLOT.count_ones() as usize + 1],
}

impl HeldSignals {
    pub const fn new() -> Self {
        Self {
            set: AtomicU64::new(0),
            slots: [const { SignalSlot::new() }; OWN_SLOT.count_ones() as usize + 1],
        }
    }

    fn slot(&self, signal: i32) -> &SignalSlot<SignalInfo> {
        let before = if OWN_SLOT & bit(signal) == 0 { OWN_SLOT } else { OWN_SLOT & (bit(signal) - 1) };
        &self.slots[before.count_ones() as usize]
    }

    #[inline]
    pub fn set(&self) -> SignalSet {
        self.set.load(SeqCst)
    }

    /// A second signal of one number merges with the first, as in the kernel. Of those that share a
    /// slot, the caller must keep out all others until this one is taken.
    pub fn put(&self, info: SignalInfo) {
        if self.slot(info.signal).put(info) {
            self.set.fetch_or(bit(info.signal), SeqCst);
        }
    }

    pub fn take(&self, among: SignalSet) -> Option<SignalInfo> {
        let claim = |&signal: &i32| self.set.fetch_and(!bit(signal), SeqCst) & bit(signal) != 0;
        self.slot(signals::members(self.set() & among).find(claim)?).take()
    }

    pub fn clear(&self) {
        self.set.store(0, SeqCst);
        self.slots.iter().for_each(SignalSlot::clear);
    }
}

impl Default for HeldSignals {
    fn default() -> Self {
        Self::new()
    }
}

#[cfg(test)]
mod tests {
    use libc::{SIGBUS, SIGSEGV, SIGUSR1};

    use super::*;

    #[test]
    fn no_signal_overwrites_another() {
        let held = HeldSignals::new();
        for (signal, sender) in [(SIGSEGV, 1), (SIGUSR1, 2), (SIGBUS, 3), (SIGSEGV, 4)] {
            held.put(SignalInfo::new(signal, libc::SI_USER, sender, 0));
        }
        let taken: Vec<_> =
            core::iter::from_fn(|| held.take(!0)).map(|info| (info.signal, info.sender().0)).collect();
        assert_eq!(taken, [(SIGBUS, 3), (SIGUSR1, 2), (SIGSEGV, 1)]);
    }
}
