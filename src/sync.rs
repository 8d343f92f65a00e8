//! The runtime's locks and atomics. A lock blocks the kernel thread, so none is held across a switch.

use core::cell::UnsafeCell;

pub use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
pub use core::sync::atomic::{
    AtomicBool, AtomicI32, AtomicPtr, AtomicU8, AtomicU32, AtomicU64, AtomicUsize, fence,
};

/// For the statics of files that `models/` includes, since loom cannot make an atomic in a constant.
pub use core::sync::atomic::{AtomicBool as StaticBool, AtomicI32 as StaticI32, AtomicU32 as StaticU32};

pub type MutexGuard<'a, T> = rustix_futex_sync::MutexGuard<'a, T>;

/// A mutex that the child of a `fork` can replace. All zeros is the unlocked state.
#[derive(Default)]
pub struct Mutex<T>(UnsafeCell<rustix_futex_sync::Mutex<T>>);

// SAFETY: the cell is written only by `reset`, whose caller is the only thread.
unsafe impl<T: Send> Sync for Mutex<T> {}

impl<T> Mutex<T> {
    pub const fn new(value: T) -> Self {
        Self(UnsafeCell::new(rustix_futex_sync::Mutex::new(value)))
    }

    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        // SAFETY: see `Sync` above.
        unsafe { &*self.0.get() }.lock()
    }

    /// Forgets the lock's owner and value, which a thread that no longer exists may have been changing.
    pub fn reset(&self, _: &Alone, value: T) {
        // SAFETY: `Alone` proves that no other thread exists, and no guard is held across `fork`'s clean-up.
        unsafe { self.0.get().write(rustix_futex_sync::Mutex::new(value)) }
    }
}

/// Proof that the caller is the only thread of a freshly forked process.
pub struct Alone(());

impl Alone {
    /// # Safety
    /// The caller is the child of a `fork`, has made no thread and holds no runtime lock.
    pub unsafe fn new() -> Self {
        Self(())
    }
}

/// A shared, optional reference to something that is never freed. All zeros is `None`.
pub struct AtomicRef<T>(AtomicPtr<T>);

impl<T> AtomicRef<T> {
    pub const fn none() -> Self {
        Self(AtomicPtr::new(core::ptr::null_mut()))
    }

    #[inline]
    pub fn get(&self) -> Option<&'static T> {
        // SAFETY: `set` stores only static references.
        unsafe { self.0.load(Acquire).as_ref() }
    }

    #[inline]
    pub fn set(&self, value: Option<&'static T>) {
        let pointer = value.map_or(core::ptr::null(), core::ptr::from_ref);
        self.0.store(pointer.cast_mut(), Release);
    }
}

/// Adds to a statistic that only one thread writes at a time, without a locked instruction.
#[inline]
pub fn bump(counter: &AtomicU64, by: u64) {
    counter.store(counter.load(Relaxed).wrapping_add(by), Relaxed);
}
