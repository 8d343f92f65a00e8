//! `src/sync.rs`, on loom.

use std::cell::{OnceCell, UnsafeCell};
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering;
pub use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
pub use std::sync::atomic::{AtomicBool as StaticBool, AtomicI32 as StaticI32, AtomicU32 as StaticU32};

/// loom takes `SeqCst` on an access for `AcqRel`. On x86-64 such a write is also a full fence.
fn fenced<T>(result: T, order: Ordering) -> T {
    if order == SeqCst {
        loom::sync::atomic::fence(SeqCst);
    }
    result
}

macro_rules! atomic {
    ($name:ident $value:ty: $($update:ident)+) => {
        #[derive(Default)]
        pub struct $name(loom::sync::atomic::$name);

        impl $name {
            pub fn new(value: $value) -> Self {
                Self(loom::sync::atomic::$name::new(value))
            }

            pub fn load(&self, order: Ordering) -> $value {
                self.0.load(order)
            }

            /// x86-64 makes a `SeqCst` store with an exchange.
            pub fn store(&self, value: $value, order: Ordering) {
                if order == SeqCst { _ = self.swap(value, order) } else { self.0.store(value, order) }
            }

            pub fn compare_exchange(
                &self,
                old: $value,
                new: $value,
                order: Ordering,
                on_failure: Ordering,
            ) -> Result<$value, $value> {
                fenced(self.0.compare_exchange(old, new, order, on_failure), order)
            }

            $(pub fn $update(&self, value: $value, order: Ordering) -> $value {
                fenced(self.0.$update(value, order), order)
            })+
        }
    };
}

atomic!(AtomicBool bool: swap);
atomic!(AtomicI32 i32: swap);
atomic!(AtomicU8 u8: swap);
atomic!(AtomicU32 u32: swap fetch_add fetch_sub fetch_or);
atomic!(AtomicU64 u64: swap);
atomic!(AtomicUsize usize: swap);

/// Makes loom's lock at the first use, so that it can be in a static. Each execution must `reset` that.
#[derive(Default)]
pub struct Mutex<T>(UnsafeCell<(OnceCell<loom::sync::Mutex<()>>, UnsafeCell<T>)>);

// SAFETY: loom runs one thread at a time, and `explore` one model at a time.
unsafe impl<T> Sync for Mutex<T> {}

pub struct MutexGuard<'a, T>(&'a mut T, loom::sync::MutexGuard<'a, ()>);

pub struct Alone;

impl<T> Mutex<T> {
    pub const fn new(value: T) -> Self {
        Self(UnsafeCell::new((OnceCell::new(), UnsafeCell::new(value))))
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        // SAFETY: only `reset` writes the pair.
        let (lock, value) = unsafe { &*self.0.get() };
        let held = lock.get_or_init(Default::default).lock().unwrap();
        // SAFETY: the lock is held.
        MutexGuard(unsafe { &mut *value.get() }, held)
    }

    pub fn reset(&self, _: &Alone, value: T) {
        // SAFETY: the execution has made no thread yet.
        unsafe { self.0.get().write(Self::new(value).0.into_inner()) }
    }
}

impl<T> Deref for MutexGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0
    }
}

impl<T> DerefMut for MutexGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        self.0
    }
}
