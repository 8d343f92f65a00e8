//! What a signal handler may share with the code that it interrupts.

use core::cell::UnsafeCell;
use core::mem::MaybeUninit;

use super::{Acquire, AtomicU8, Relaxed, Release};

/// Room for one value that a signal handler shares with the code that it interrupts. Neither ever waits.
pub struct SignalSlot<T> {
    state: AtomicU8,
    value: UnsafeCell<MaybeUninit<T>>,
}

// SAFETY: the value is touched only by whoever made the state `BUSY`.
unsafe impl<T: Send> Sync for SignalSlot<T> {}

impl<T: Copy> SignalSlot<T> {
    const EMPTY: u8 = 0;
    const BUSY: u8 = 1;
    const FULL: u8 = 2;

    pub const fn new() -> Self {
        Self { state: AtomicU8::new(Self::EMPTY), value: UnsafeCell::new(MaybeUninit::uninit()) }
    }

    /// False if the slot is not empty. It never overwrites.
    pub fn put(&self, value: T) -> bool {
        let is_ours = self.state.compare_exchange(Self::EMPTY, Self::BUSY, Acquire, Relaxed).is_ok();
        if is_ours {
            // SAFETY: the state is `BUSY`, and by our doing.
            unsafe { (*self.value.get()).write(value) };
            self.state.store(Self::FULL, Release);
        }
        is_ours
    }

    /// Writes nothing to an empty slot, so it cannot wipe out a value that arrives meanwhile.
    pub fn take(&self) -> Option<T> {
        self.state.compare_exchange(Self::FULL, Self::BUSY, Acquire, Relaxed).ok()?;
        // SAFETY: as in `put`, which has written it.
        let value = unsafe { (*self.value.get()).assume_init() };
        self.state.store(Self::EMPTY, Release);
        Some(value)
    }

    pub fn clear(&self) {
        self.take();
    }
}

impl<T: Copy> Default for SignalSlot<T> {
    fn default() -> Self {
        Self::new()
    }
}
