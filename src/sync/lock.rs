//! A lock whose waiters sleep on a futex, and that is released with a plain store.
//!
//! The usual futex lock is released with an atomic exchange, which would add a tenth to a hand-off
//! between fibers. Without one, the holder's look for sleepers can overtake its store. So a waiter
//! looks again after it has announced itself, and bounds its sleep.

use core::cell::UnsafeCell;

use lock_api::{GuardNoSend, RawMutex};
use rustix::thread::futex::{self, Flags, Timespec};

use super::{Acquire, AtomicBool, AtomicU32, ForkChild, Relaxed, Release, SeqCst, compiler_fence};

const SPINS: u32 = 50;
const LONGEST_SLEEP: Timespec = Timespec { tv_sec: 0, tv_nsec: 1_000_000 };

/// All zeros is the unlocked state.
pub struct RawLock {
    is_locked: AtomicBool,
    has_sleepers: AtomicU32,
}

impl RawLock {
    fn spin(&self) -> bool {
        (0..SPINS).any(|_| {
            core::hint::spin_loop();
            !self.is_locked.load(Relaxed) && self.try_lock()
        })
    }

    #[cold]
    #[inline(never)]
    fn wait(&self) {
        while !self.spin() {
            self.has_sleepers.store(1, SeqCst);
            if self.spin() {
                return;
            }
            // However it ends, the lock is tried again.
            let _ = futex::wait(&self.has_sleepers, Flags::PRIVATE, 1, Some(&LONGEST_SLEEP));
        }
    }

    #[cold]
    #[inline(never)]
    fn wake_sleepers(&self) {
        self.has_sleepers.store(0, SeqCst);
        // With these arguments it cannot fail.
        let _ = futex::wake(&self.has_sleepers, Flags::PRIVATE, i32::MAX as u32);
    }
}

// SAFETY: only the caller that changes `is_locked` from false to true gets the lock.
unsafe impl RawMutex for RawLock {
    const INIT: Self = Self { is_locked: AtomicBool::new(false), has_sleepers: AtomicU32::new(0) };
    type GuardMarker = GuardNoSend;

    #[inline(always)]
    fn lock(&self) {
        if !self.try_lock() {
            self.wait();
        }
    }

    #[inline(always)]
    fn try_lock(&self) -> bool {
        !self.is_locked.swap(true, Acquire)
    }

    #[inline(always)]
    unsafe fn unlock(&self) {
        self.is_locked.store(false, Release);
        compiler_fence(SeqCst);
        if self.has_sleepers.load(Relaxed) != 0 {
            self.wake_sleepers();
        }
    }
}

pub type MutexGuard<'a, T> = lock_api::MutexGuard<'a, RawLock, T>;

/// The lock of one object. A static has a `GlobalLock`.
#[derive(Default)]
pub struct Mutex<T>(UnsafeCell<lock_api::Mutex<RawLock, T>>);

// SAFETY: the cell is written only by `reset`, whose caller is the only thread.
unsafe impl<T: Send> Sync for Mutex<T> {}

impl<T> Mutex<T> {
    pub const fn new(value: T) -> Self {
        Self(UnsafeCell::new(lock_api::Mutex::new(value)))
    }

    #[inline(always)]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        // SAFETY: see `Sync` above.
        unsafe { &*self.0.get() }.lock()
    }

    /// Forgets the lock's owner and value, which a thread that no longer exists may have been changing.
    pub fn reset(&self, _: &ForkChild, value: T) {
        // SAFETY: `ForkChild` proves that no other thread exists, and that the caller holds no guard.
        unsafe { self.0.get().write(lock_api::Mutex::new(value)) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn holders_exclude_each_other_even_while_they_sleep() {
        let total = Mutex::new(0);
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    for _ in 0..2000 {
                        let mut total = total.lock();
                        let seen = *total;
                        std::thread::yield_now();
                        *total = seen + 1;
                    }
                });
            }
        });
        assert_eq!(*total.lock(), 8000);
    }
}
