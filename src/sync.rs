//! The runtime's locks and atomics. A lock blocks the kernel thread, so none is held across a switch.

use core::cell::UnsafeCell;
use core::mem::MaybeUninit;

use spin::mutex::SpinMutex;

pub use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
pub use core::sync::atomic::{
    AtomicBool, AtomicI32, AtomicPtr, AtomicU8, AtomicU32, AtomicU64, AtomicUsize, fence,
};

/// For the statics of files that `models/` includes, since loom cannot make an atomic in a constant.
pub use core::sync::atomic::{AtomicBool as StaticBool, AtomicI32 as StaticI32, AtomicU32 as StaticU32};

pub type MutexGuard<'a, T> = spin::mutex::SpinMutexGuard<'a, T>;

/// The owner may have been preempted, and may have a lower priority, so this ends in real sleeps.
#[cold]
#[inline(never)]
fn back_off(tries: &mut u32) {
    *tries = tries.saturating_add(1);
    match *tries {
        ..100 => core::hint::spin_loop(),
        100..104 => rustix::thread::sched_yield(),
        _ => _ = rustix::thread::nanosleep(&rustix::time::Timespec { tv_sec: 0, tv_nsec: 20_000 }),
    }
}

/// A mutex that is released with a plain store, which halves its cost on the paths of a switch.
/// The child of a `fork` can replace it. All zeros is the unlocked state.
#[derive(Default)]
pub struct Mutex<T>(UnsafeCell<SpinMutex<T>>);

// SAFETY: the cell is written only by `reset`, whose caller is the only thread.
unsafe impl<T: Send> Sync for Mutex<T> {}

impl<T> Mutex<T> {
    pub const fn new(value: T) -> Self {
        Self(UnsafeCell::new(SpinMutex::new(value)))
    }

    #[inline(always)]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        // SAFETY: see `Sync` above.
        let mutex = unsafe { &*self.0.get() };
        mutex.try_lock().unwrap_or_else(|| Self::contend(mutex))
    }

    #[cold]
    #[inline(never)]
    fn contend(mutex: &SpinMutex<T>) -> MutexGuard<'_, T> {
        let mut tries = 0;
        loop {
            back_off(&mut tries);
            if !mutex.is_locked()
                && let Some(guard) = mutex.try_lock()
            {
                return guard;
            }
        }
    }

    /// Forgets the lock's owner and value, which a thread that no longer exists may have been changing.
    pub fn reset(&self, _: &Alone, value: T) {
        // SAFETY: `Alone` proves that no other thread exists, and no guard is held across `fork`'s clean-up.
        unsafe { self.0.get().write(SpinMutex::new(value)) }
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

/// Adds to a statistic that only one thread writes at a time, without a locked instruction.
#[inline]
pub fn bump(counter: &AtomicU64, by: u64) {
    counter.store(counter.load(Relaxed).wrapping_add(by), Relaxed);
}
