//! A fiber is one thread of the program. Its stack and thread-local storage are glibc's own.
//!
//! A fiber is *shared*, and runs on any worker, or *bound* to a kernel thread of its own. Its memory
//! is reused but never unmapped, so a late wake-up is harmless.

mod cpu_time;
mod name;
pub(crate) mod park_state;
mod pending;
pub mod registry;
mod room;
pub mod stacks;
mod switch;

use core::cell::Cell;

pub use cpu_time::CpuTime;
pub use name::{NAME_SIZE, Name, Printable};
pub use park_state::{ParkState, Woken};
pub use pending::PendingSignals;
pub use switch::Suspend;

use crate::arch::gate::Header;
use crate::arch::signal_frame::AltStack;
use crate::sync::{AtomicI32, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize, Relaxed, SeqCst};
use crate::sys::table::Zeroable;
use crate::{arch, sys};

/// The bits of the attention word: what a fiber must do before its program code continues.
pub mod attention {
    /// A signal that it does not block is in its queue.
    pub const SIGNAL: u32 = 1;
    /// Its carrier took a signal from the kernel.
    pub const RECORDED: u32 = 2;
    /// A signal that it does not block may be pending for the process.
    pub const PROCESS_SIGNAL: u32 = 4;
    /// It must move to a kernel thread of its own.
    pub const BIND: u32 = 8;
    /// It need no longer be bound.
    pub const UNBIND: u32 = 16;
    /// The system has no more kernel threads to give, so it must let other fibers use its carrier.
    pub const YIELD: u32 = 32;
}

#[derive(Clone, Copy)]
#[repr(u32)]
pub enum Flag {
    /// Runs on its own kernel thread now.
    Bound = 1,
    /// Has state in that kernel thread, and so stays bound for good.
    Pinned = 1 << 1,
    /// Has changed something that new threads inherit and that its scheduler's workers lack.
    Diverged = 1 << 2,
    /// Has a descriptor table of its own.
    PrivateFiles = 1 << 3,
    /// Runs only on its worker, and never at the same time as another fiber tied to it.
    Tied = 1 << 4,
    /// Computed for too long in its last run, so the next one starts off the worker.
    Hog = 1 << 5,
    /// Is in glibc's handler for `SIGSETXID`.
    AnswersSetxid = 1 << 6,
    /// A `vfork` child is using its thread-local storage.
    Vforked = 1 << 7,
    /// That child has not yet taken the fiber's signal mask.
    ChildNeedsMask = 1 << 8,
    /// A child made by `clone` may use its thread-local storage at any time.
    Cloned = 1 << 9,
    /// The hooking rules want it on its own kernel thread.
    Unhooked = 1 << 10,
    /// Its kernel thread may have child processes.
    Parent = 1 << 11,
    /// The kernel clears its `clear_tid` word, so its joiners wait in the kernel.
    JoinedInKernel = 1 << 12,
}

/// The fields that a switch touches come first. The `Cell`s belong to whoever runs the fiber.
#[repr(C, align(64))]
pub struct Fiber {
    pub gate: Header,
    pub park: ParkState,
    /// The worker it last ran on and the carrier it is on. Only the scheduler knows their types.
    pub(crate) worker: AtomicPtr<()>,
    pub(crate) carrier: AtomicPtr<()>,
    /// The gate's frame for the call that it is in. An odd stack address if it came another way.
    pub frame: AtomicUsize,
    pub(crate) flags: AtomicU32,
    /// The nanoseconds that its last run lasted, which predict the next.
    pub last_run: AtomicU32,
    pub room: room::Room,
    pub(crate) switch: switch::Switch,
    pub cpu: CpuTime,

    pub(crate) id: AtomicI32,
    /// Its own kernel thread, or 0.
    own_tid: AtomicI32,
    slot: Cell<u32>,
    /// How often it has done something that would be cheaper on a worker, or off one.
    pub streak: Cell<u32>,
    pub signal_mask: AtomicU64,
    /// The mask to go back to after a call, such as `ppoll`, that sets one for its duration.
    pub saved_mask: Cell<Option<SavedMask>>,
    pub pending: PendingSignals,
    pub alt_stack: Cell<AltStack>,
    /// The word that is cleared and woken when it ends. glibc keeps the thread's id there.
    pub clear_tid: AtomicUsize,
    pub robust_list: Cell<usize>,
    pub stack_base: Cell<usize>,
    pub spare_stack: room::SpareStack,
    /// The ticks when its scheduling settings were last compared with its scheduler's, or 0.
    pub settings_seen_at: AtomicU64,
    pub start_routine: AtomicUsize,
    /// What the `pthread_create` that it is in knows about the new thread.
    pub(crate) birth: Cell<*const ()>,
    /// The system call that pinned it, plus one, or 0.
    pub pinned_by: AtomicU32,
    /// The ticks at its last system call while bound, when no switch tells how long it has waited.
    pub called_at: AtomicU64,
    pub name: Name,
    /// What the hooking rules found out when it was made, or 0 if they do not apply to it.
    pub rule: AtomicU32,
    /// Names the sandbox and ids that it has taken on or inherited. 0 for those of the process.
    pub rights: AtomicU32,
}

/// A signal mask with the bit of `SIGKILL` set, so that none is all zeros.
pub type SavedMask = core::num::NonZeroU64;

// SAFETY: the cells are touched only by the one kernel thread that is running the fiber.
unsafe impl Sync for Fiber {}
// SAFETY: integers, raw pointers, unlocked mutexes and `None`s with a guaranteed niche.
unsafe impl Zeroable for Fiber {}

impl Fiber {
    /// The calling thread's fiber, unless the gate is closed or the caller is not a glibc thread.
    #[inline]
    pub fn current() -> Option<&'static Self> {
        let (header, is_shared) = arch::thread::current();
        // SAFETY: the word is null or points at a fiber.
        let fiber = Self::from_header(unsafe { header.as_ref() }?);
        (!is_shared || fiber.gate.running_on.load(Relaxed) == sys::gettid()).then_some(fiber)
    }

    #[inline]
    pub fn from_header(header: &'static Header) -> &'static Self {
        // SAFETY: every header is the first field of a fiber.
        unsafe { &*core::ptr::from_ref(header).cast() }
    }

    /// What `gettid` gives it. 0 once it has ended.
    #[inline]
    pub fn id(&self) -> i32 {
        self.id.load(SeqCst)
    }

    #[inline]
    pub fn own_tid(&self) -> Option<i32> {
        Some(self.own_tid.load(SeqCst)).filter(|&tid| tid != 0)
    }

    #[inline]
    pub fn is(&self, flag: Flag) -> bool {
        self.flags.load(Relaxed) & flag as u32 != 0
    }

    #[inline]
    pub fn set(&self, flag: Flag) {
        self.flags.fetch_or(flag as u32, SeqCst);
    }

    /// Clears the flag, and returns whether it was set.
    #[inline]
    pub fn clear(&self, flag: Flag) -> bool {
        self.is(flag) && self.flags.fetch_and(!(flag as u32), SeqCst) & flag as u32 != 0
    }

    #[inline]
    pub fn needs_attention(&self) -> bool {
        self.gate.attention.load(SeqCst) != 0
    }

    pub fn demand(&self, attention: u32) {
        self.gate.attention.fetch_or(attention, SeqCst);
    }

    /// Runs runtime code on a stack that has room for it.
    ///
    /// # Safety
    /// The caller is this fiber.
    #[inline(always)]
    pub unsafe fn with_room<R>(&self, work: impl FnOnce() -> R) -> R {
        if self.room.is_below(arch::stack::pointer()) {
            room::measured(work)
        } else {
            // SAFETY: by the caller's promise.
            unsafe { self.spare_stack.run(work) }
        }
    }

    /// Makes this the calling thread's fiber, or that of a thread about to start.
    pub fn install(&self) {
        let is_shared = self.is(Flag::Vforked) || self.is(Flag::Cloned);
        // SAFETY: the thread pointer is this fiber's own.
        unsafe { arch::thread::set_current(self.thread_pointer(), &self.gate, is_shared) }
    }
}
