//! The runtime's locks and atomics, and the rules for code that can be re-entered.
//!
//! - A lock blocks the kernel thread, so none is held across a switch.
//! - The signal trampoline may interrupt a lock's holder. It shares only atomics and `SignalSlot`s.
//! - A lock in a static is a `GlobalLock`, which `fork` freezes. Any other lock belongs to an object
//!   that the child of a `fork` abandons or resets.

mod global;
mod lock;
mod slot;

pub use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
pub use core::sync::atomic::{
    AtomicBool, AtomicI32, AtomicPtr, AtomicU8, AtomicU16, AtomicU32, AtomicU64, AtomicUsize, compiler_fence,
    fence,
};

pub use global::{ForkChild, Frozen, GlobalLock, Rank};
pub use lock::{Mutex, MutexGuard};
pub use slot::SignalSlot;

/// For the statics of files that the loom models include, since loom cannot make an atomic in a constant.
pub use core::sync::atomic::{
    AtomicBool as StaticBool, AtomicI8 as StaticI8, AtomicI32 as StaticI32, AtomicU32 as StaticU32,
    AtomicU64 as StaticU64, AtomicUsize as StaticUsize,
};

/// A shared, optional reference to something that is never freed. All zeros is `None`.
#[repr(transparent)]
pub struct AtomicRef<T>(AtomicPtr<T>);

impl<T> AtomicRef<T> {
    pub const fn none() -> Self {
        Self(AtomicPtr::new(core::ptr::null_mut()))
    }
}

impl<T: Sync> AtomicRef<T> {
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

impl<T> Default for AtomicRef<T> {
    fn default() -> Self {
        Self::none()
    }
}

/// Adds to a statistic that only one thread writes at a time, without a locked instruction.
#[inline]
pub fn bump(counter: &AtomicU64, by: u64) {
    counter.store(counter.load(Relaxed).wrapping_add(by), Relaxed);
}
