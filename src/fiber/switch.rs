//! Starting, resuming and suspending a fiber.

use core::cell::UnsafeCell;
use core::mem::{MaybeUninit, offset_of};

use corosensei::stack::{MIN_STACK_SIZE, Stack, StackPointer};
use corosensei::{Coroutine, CoroutineResult, Yielder};

use super::{Current, Fiber};
use crate::arch::state::ThreadState;
use crate::arch::{self, CACHE_LINE, float};
use crate::sync::{AtomicPtr, AtomicUsize, Relaxed};

/// What the carrier must do for a fiber once it has left the fiber's stack.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Suspend {
    Park,
    Yield,
    /// It lets the rest of its cohort catch up.
    GiveWay(Stage),
    Exit,
    /// The main thread leaves its kernel thread for the workers.
    Roam,
    /// The main thread goes back to its own kernel thread.
    GoHome,
}

/// What a member of a cohort runs next.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Stage {
    #[default]
    Program,
    Call,
}

/// The top of a stack. The coroutine keeps two words there, and needs the rest only to start.
pub(super) struct StackTop(pub(super) StackPointer);

// SAFETY: `launch`'s caller supplies the stack, with the guard that the program asked for.
unsafe impl Stack for StackTop {
    fn base(&self) -> StackPointer {
        self.0
    }

    fn limit(&self) -> StackPointer {
        StackPointer::new(self.0.get() - MIN_STACK_SIZE).unwrap_or(self.0)
    }
}

#[repr(C)]
pub(super) struct Switch {
    thread_pointer: AtomicUsize,
    yielder: AtomicPtr<Yielder<(), Suspend>>,
    /// Never dropped: a fiber ends by suspending for the last time, and owns nothing.
    coroutine: UnsafeCell<MaybeUninit<Coroutine<(), Suspend, (), StackTop>>>,
    state: UnsafeCell<ThreadState>,
}

// SAFETY: the cells are touched only by `launch` and `resume`, whose callers have the fiber to themselves.
unsafe impl Sync for Switch {}

impl Switch {
    pub const COROUTINE: usize = offset_of!(Self, coroutine);

    #[inline]
    pub fn reset(&self) {
        self.thread_pointer.store(0, Relaxed);
        self.yielder.store(core::ptr::null_mut(), Relaxed);
    }
}

impl Fiber {
    /// The bytes below `launch`'s `top` that must outlive the start.
    pub const LAUNCH_RESERVE: usize = 2 * size_of::<usize>();

    #[inline]
    pub fn thread_pointer(&self) -> usize {
        self.switch.thread_pointer.load(Relaxed)
    }

    /// Makes this the fiber of the glibc thread at `thread_pointer`.
    ///
    /// # Safety
    /// That thread is the caller, or has not started.
    #[inline]
    pub unsafe fn attach(&self, thread_pointer: usize) {
        self.switch.thread_pointer.store(thread_pointer, Relaxed);
        // SAFETY: by the caller's promise.
        unsafe { arch::thread::set_current(thread_pointer, &self.gate, false) }
    }

    /// Fetches the fields that a switch reads.
    #[inline]
    pub fn prefetch(&self) {
        let start = core::ptr::from_ref(self) as usize;
        for line in 0..3 {
            arch::prefetch(start + line * CACHE_LINE);
        }
    }

    /// Fetches the frames that the fiber will return through, and its thread descriptor.
    #[inline]
    pub fn prefetch_stack(&self) {
        let frame = self.frame.load(Relaxed);
        for line in -9..12 {
            arch::prefetch(frame.wrapping_add_signed(line * CACHE_LINE as isize));
        }
        arch::prefetch(crate::glibc::cancellation_word(self.thread_pointer()));
        arch::thread::prefetch_locals(self.thread_pointer());
    }

    pub fn is_launched(&self) -> bool {
        !self.switch.yielder.load(Relaxed).is_null()
    }

    /// Makes the first `resume` call `start`, which never returns, with the caller's `ThreadState`.
    ///
    /// # Safety
    /// `top` is the aligned top of a stack for this fiber, which nobody is running.
    pub unsafe fn launch(&'static self, top: StackPointer, start: impl FnOnce(Current) + 'static) {
        let coroutine = Coroutine::with_stack(StackTop(top), move |yielder: &Yielder<(), Suspend>, ()| {
            self.switch.yielder.store(core::ptr::from_ref(yielder).cast_mut(), Relaxed);
            // SAFETY: this is the fiber's own stack.
            start(unsafe { Current::new(self) });
        });
        // SAFETY: by the caller's promise.
        unsafe {
            self.switch.state.get().write(ThreadState::read());
            (*self.switch.coroutine.get()).write(coroutine);
        }
    }

    /// Runs the fiber until it suspends. `state` is the kernel thread's, before and after.
    ///
    /// # Safety
    /// The fiber is launched, has not exited, and nobody else is running it.
    #[inline(always)]
    pub unsafe fn resume(&self, state: &mut ThreadState) -> Suspend {
        // SAFETY: by the caller's promise. The carrier uses no thread-local storage, so it need not switch back.
        let result = unsafe {
            (*self.switch.state.get()).replace(state);
            arch::thread::set_thread_pointer(self.thread_pointer());
            let result = (*self.switch.coroutine.get()).assume_init_mut().resume(());
            let left = ThreadState::read();
            (*state, *self.switch.state.get()) = (left, left);
            result
        };
        match result {
            CoroutineResult::Yield(why) => why,
            CoroutineResult::Return(()) => Suspend::Exit,
        }
    }
}

impl Current {
    /// Returns to the carrier.
    ///
    /// # Safety
    /// A carrier has resumed the fiber, as it has any that is not bound, and this is not the signal trampoline.
    #[inline(always)]
    pub(crate) unsafe fn suspend(self, why: Suspend) {
        // SAFETY: the yielder lives at the top of the stack for as long as the fiber does.
        let switch = move || unsafe { (*self.switch.yielder.load(Relaxed)).suspend(why) };
        if float::has_other_live_registers(self.gate.traits()) {
            float::keeping_other_registers(switch);
        } else {
            switch();
        }
    }
}
