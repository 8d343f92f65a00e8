//! `src/sync`, on loom.

use std::cell::{Cell, OnceCell, RefCell, UnsafeCell};
use std::ops::{Deref, DerefMut};
use std::rc::Rc;
/// Only for the files under `/proc`, which no model opens.
pub use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering;
pub use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
pub use std::sync::atomic::{
    AtomicBool as StaticBool, AtomicI8 as StaticI8, AtomicI32 as StaticI32, AtomicU32 as StaticU32,
    AtomicU64 as StaticU64, AtomicUsize as StaticUsize,
};

use loom::sync::Condvar;
pub use loom::sync::atomic::fence;

use super::kernel::Kernel;

/// loom takes `SeqCst` on an access for `AcqRel`. On x86-64 such a write is also a full fence.
fn fenced<T>(result: T, order: Ordering) -> T {
    if order == SeqCst {
        fence(SeqCst);
    }
    result
}

/// The loads of one atomic since its last write.
///
/// loom looks for a race between a write and only the last access before it, which is often the
/// writer's own load. It would then never try that write ahead of another thread's load. So each load
/// touches an object of its own, which the next write touches too. That orders no memory.
#[derive(Default)]
pub struct Loads(RefCell<Vec<Rc<Condvar>>>);

// SAFETY: loom runs one thread at a time, and no borrow lasts across a switch.
unsafe impl Sync for Loads {}

impl Loads {
    fn add(&self) {
        let load = Condvar::new();
        load.notify_one();
        self.0.borrow_mut().push(Rc::new(load));
    }

    fn then<T>(&self, write: impl FnOnce() -> T) -> T {
        // They stay listed meanwhile, for a write that overtakes this one.
        let loads = self.0.borrow().clone();
        loads.iter().for_each(|load| load.notify_one());
        let result = write();
        self.0.borrow_mut().clear();
        result
    }
}

macro_rules! atomic {
    ($name:ident $value:ty: $($update:ident)+) => {
        #[derive(Default)]
        pub struct $name(loom::sync::atomic::$name, Loads);

        impl $name {
            pub fn new(value: $value) -> Self {
                Self(loom::sync::atomic::$name::new(value), Loads::default())
            }

            pub fn load(&self, order: Ordering) -> $value {
                self.1.add();
                self.0.load(order)
            }

            /// x86-64 makes a `SeqCst` store with an exchange.
            pub fn store(&self, value: $value, order: Ordering) {
                if order == SeqCst { _ = self.swap(value, order) } else { self.1.then(|| self.0.store(value, order)) }
            }

            pub fn compare_exchange(
                &self,
                old: $value,
                new: $value,
                order: Ordering,
                on_failure: Ordering,
            ) -> Result<$value, $value> {
                fenced(self.1.then(|| self.0.compare_exchange(old, new, order, on_failure)), order)
            }

            $(pub fn $update(&self, value: $value, order: Ordering) -> $value {
                fenced(self.1.then(|| self.0.$update(value, order)), order)
            })+
        }
    };
}

atomic!(AtomicBool bool: swap);
atomic!(AtomicI32 i32: swap);
atomic!(AtomicU8 u8: swap);
atomic!(AtomicU16 u16: swap);
atomic!(AtomicU32 u32: swap fetch_add fetch_sub fetch_or fetch_and);
atomic!(AtomicU64 u64: swap);
atomic!(AtomicUsize usize: swap fetch_add fetch_sub);

impl AtomicI32 {
    /// For `arch::thread::spawn`.
    pub fn as_ptr(&self) -> &Self {
        self
    }
}

impl AtomicU32 {
    /// What the kernel reads, which is never stale: an exchange that fails.
    pub fn latest(&self) -> u32 {
        self.0.compare_exchange(u32::MAX, u32::MAX, Relaxed, Relaxed).unwrap_or_else(|value| value)
    }

    pub fn fetch_update(
        &self,
        order: Ordering,
        on_failure: Ordering,
        change: impl FnMut(u32) -> Option<u32>,
    ) -> Result<u32, u32> {
        self.1.then(|| self.0.fetch_update(order, on_failure, change))
    }
}

pub fn bump(counter: &AtomicU64, by: u64) {
    counter.store(counter.load(Relaxed) + by, Relaxed);
}

pub enum AtomicRef<T> {
    Scheduled(loom::sync::atomic::AtomicPtr<T>, Loads),
    /// loom cannot make an atomic in a constant, so it does not see those that `none` makes.
    Plain(Cell<*mut T>),
}

// SAFETY: loom runs one thread at a time, and `explore` one model at a time.
unsafe impl<T> Sync for AtomicRef<T> {}

impl<T> Default for AtomicRef<T> {
    fn default() -> Self {
        Self::Scheduled(loom::sync::atomic::AtomicPtr::new(std::ptr::null_mut()), Loads::default())
    }
}

impl<T> AtomicRef<T> {
    pub const fn none() -> Self {
        Self::Plain(Cell::new(std::ptr::null_mut()))
    }

    pub fn get(&self) -> Option<&'static T> {
        let pointer = match self {
            Self::Scheduled(pointer, loads) => {
                loads.add();
                pointer.load(Acquire)
            }
            Self::Plain(pointer) => pointer.get(),
        };
        // SAFETY: `set` stores only static references.
        unsafe { pointer.as_ref() }
    }

    pub fn set(&self, value: Option<&'static T>) {
        let value = value.map_or(std::ptr::null(), std::ptr::from_ref).cast_mut();
        match self {
            Self::Scheduled(pointer, loads) => loads.then(|| pointer.store(value, Release)),
            Self::Plain(pointer) => pointer.set(value),
        }
    }
}

pub enum Rank {
    Carriers,
    UnusedCarriers,
    Fibers,
}

/// Starts afresh in each execution.
pub struct GlobalLock<const RANK: usize, T>(Mutex<T>, Cell<usize>);

// SAFETY: as for `AtomicRef`.
unsafe impl<const RANK: usize, T> Sync for GlobalLock<RANK, T> {}

impl<const RANK: usize, T: Default> GlobalLock<RANK, T> {
    pub const fn new(value: T) -> Self {
        Self(Mutex::new(value), Cell::new(0))
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        let execution = Kernel::get().execution;
        if self.1.replace(execution) != execution {
            self.0.reset(&ForkChild, T::default());
        }
        self.0.lock()
    }
}

/// Makes loom's lock at the first use, so that it can be in a static. Each execution must `reset` that.
#[derive(Default)]
pub struct Mutex<T>(UnsafeCell<(OnceCell<loom::sync::Mutex<()>>, UnsafeCell<T>)>);

// SAFETY: loom runs one thread at a time, and `explore` one model at a time.
unsafe impl<T> Sync for Mutex<T> {}

pub struct MutexGuard<'a, T>(&'a mut T, loom::sync::MutexGuard<'a, ()>);

pub struct ForkChild;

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

    pub fn reset(&self, _: &ForkChild, value: T) {
        // SAFETY: nobody has used it yet in this execution.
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
