//! The one list of process-wide locks. Every `fork` holds them all, so its child finds their values whole.

use lock_api::{GuardNoSend, RawMutex};

use super::lock::RawLock;

/// Each names one `GlobalLock`. The holder of one may take only those that come after it.
#[derive(Clone, Copy)]
pub enum Rank {
    SchedulerStart,
    ApiManagers,
    HookingRules,
    SignalRouting,
    CpuTimers,
    Rings,
    Fibers,
    SignalActions,
    Carriers,
    UnusedCarriers,
    Stacks,
    DescriptorNumbering,
    HiddenDescriptors,
    Patches,
    Heap,
}

/// Each has a cache line to itself.
#[repr(align(64))]
struct Padded(RawLock);

static LOCKS: [Padded; Rank::Heap as usize + 1] = [const { Padded(RawLock::INIT) }; Rank::Heap as usize + 1];

pub struct Listed<const RANK: usize>;

// SAFETY: every call goes to the one lock of this rank.
unsafe impl<const RANK: usize> RawMutex for Listed<RANK> {
    const INIT: Self = Self;
    type GuardMarker = GuardNoSend;

    #[inline(always)]
    fn lock(&self) {
        LOCKS[RANK].0.lock();
    }

    fn try_lock(&self) -> bool {
        LOCKS[RANK].0.try_lock()
    }

    #[inline(always)]
    unsafe fn unlock(&self) {
        // SAFETY: the caller holds it.
        unsafe { LOCKS[RANK].0.unlock() }
    }
}

/// `static NAME: GlobalLock<{ Rank::Name as usize }, Value> = GlobalLock::new(value);`
pub type GlobalLock<const RANK: usize, T> = lock_api::Mutex<Listed<RANK>, T>;

/// Holds every `GlobalLock`.
pub struct Frozen(());

impl Frozen {
    pub fn all() -> Self {
        for lock in &LOCKS {
            lock.0.lock();
        }
        Self(())
    }
}

impl Drop for Frozen {
    fn drop(&mut self) {
        for lock in &LOCKS {
            // SAFETY: `all` took it.
            unsafe { lock.0.unlock() };
        }
    }
}

/// Proof that the caller is the only thread of a freshly forked process.
pub struct ForkChild(());

impl ForkChild {
    /// # Safety
    /// The caller is the child of a `fork` and has made no thread. It holds no lock of the runtime's,
    /// and no reference to an entry of a table that the child clears.
    pub unsafe fn new() -> Self {
        Self(())
    }
}
