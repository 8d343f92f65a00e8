//! Who a fiber is: its ids, its name, and the thread-local word through which it finds itself.

use bitflags::bitflags;

use super::{Current, Fiber, Name};
use crate::arch;
use crate::sync::{AtomicI32, AtomicU32, AtomicUsize, Relaxed, SeqCst};
use crate::sys::{self, Sysno, syscall};

bitflags! {
    /// Child processes that run on the fiber's thread-local storage.
    #[derive(Clone, Copy)]
    pub struct Borrowers: u8 {
        /// The child of a `vfork`, until the fiber next runs.
        const VFORK = 1;
        /// That child has not yet taken the fiber's signal mask.
        const VFORK_NEEDS_MASK = 1 << 1;
        /// The child of a `clone`, at any time.
        const CLONE = 1 << 2;
    }
}

/// Only the registry changes the ids.
pub(crate) struct Identity {
    pub(super) id: AtomicI32,
    /// Its own kernel thread, or 0.
    pub(super) own_tid: AtomicI32,
    pub(super) slot: AtomicU32,
    name: Name,
    robust_list: AtomicUsize,
}

impl Identity {
    pub(crate) const ID: usize = core::mem::offset_of!(Self, id);
    pub(crate) const NAME: usize = core::mem::offset_of!(Self, name);

    #[inline]
    pub(super) fn reset(&self) {
        let Self { id: _, own_tid, slot: _, name, robust_list } = self;
        own_tid.store(0, Relaxed);
        name.copy_from(&Name::default());
        robust_list.store(0, Relaxed);
    }
}

impl Fiber {
    /// The calling thread's fiber, unless the gate is closed or the caller is not a glibc thread.
    #[inline]
    pub fn of_caller() -> Option<&'static Self> {
        let (header, is_borrowed) = arch::thread::current();
        // SAFETY: the word is null or points at a fiber.
        let fiber = unsafe { Self::from_header(header.as_ref()?) };
        (!is_borrowed || fiber.running_on() == Some(sys::gettid())).then_some(fiber)
    }

    /// What `gettid` gives it. 0 once it has ended.
    #[inline]
    pub fn id(&self) -> i32 {
        self.identity.id.load(SeqCst)
    }

    /// The kernel thread that is its alone. A roaming main thread still has one.
    #[inline]
    pub fn own_tid(&self) -> Option<i32> {
        Some(self.identity.own_tid.load(SeqCst)).filter(|&tid| tid != 0)
    }

    #[inline]
    pub fn name(&self) -> &Name {
        &self.identity.name
    }

    #[inline]
    pub fn borrowers(&self) -> Borrowers {
        Borrowers::from_bits_retain(self.gate.borrowers.load(Relaxed))
    }

    /// True for only the first caller after a `vfork`.
    pub fn claim_vfork_mask(&self) -> bool {
        let bit = Borrowers::VFORK_NEEDS_MASK.bits();
        self.gate.borrowers.fetch_and(!bit, SeqCst) & bit != 0
    }
}

impl Current {
    /// While there are any, the gate asks the kernel who is calling.
    pub fn set_borrowers(self, borrowers: Borrowers) {
        self.gate.borrowers.store(borrowers.bits(), SeqCst);
        // SAFETY: the thread pointer is the caller's own.
        unsafe { arch::thread::set_current(self.thread_pointer(), &self.gate, !borrowers.is_empty()) }
    }

    pub(crate) fn robust_list(self) -> usize {
        self.identity.robust_list.load(Relaxed)
    }

    /// The kernel is told once the fiber is bound, which it is before it takes a robust lock.
    #[inline]
    pub(crate) fn set_robust_list(self, address: usize) {
        self.identity.robust_list.store(address, Relaxed);
    }

    /// Gives the calling kernel thread the fiber's name and list of robust locks.
    pub fn give_identity_to_carrier(self) {
        // With a name that fits, this cannot fail.
        let _ = self.name().with(rustix::thread::set_name);
        register_robust_list(self.robust_list());
    }

    pub fn take_identity_from_carrier(self) {
        register_robust_list(0);
    }
}

fn register_robust_list(address: usize) {
    const HEAD_SIZE: usize = 3 * size_of::<usize>();
    // SAFETY: the list is the one that glibc registered for this thread, or null. It cannot fail.
    let _ = unsafe { syscall!(Sysno::set_robust_list, address, HEAD_SIZE) };
}
