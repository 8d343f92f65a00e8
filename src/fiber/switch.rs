//! Starting, resuming and suspending a fiber.

use core::cell::{Cell, UnsafeCell};
use core::mem::MaybeUninit;

use corosensei::stack::{MIN_STACK_SIZE, Stack, StackPointer};
use corosensei::{Coroutine, CoroutineResult, Yielder};

use super::Fiber;
use crate::arch::state::ThreadState;
use crate::arch::{self, CACHE_LINE};
use crate::sync::Relaxed;

/// What the carrier must do for a fiber once it has left the fiber's stack.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Suspend {
    Park,
    Yield,
    Exit,
    /// The main thread leaves its kernel thread for the workers.
    Roam,
    GoHome,
}

/// The top of a stack. The coroutine keeps two words there, and needs the rest only to start.
pub(crate) struct StackTop(pub(super) StackPointer);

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
pub struct Switch {
    thread_pointer: Cell<usize>,
    state: Cell<ThreadState>,
    yielder: Cell<*const Yielder<(), Suspend>>,
    /// Never dropped: a fiber ends by suspending for the last time, and owns nothing.
    pub(crate) coroutine: UnsafeCell<MaybeUninit<Coroutine<(), Suspend, (), StackTop>>>,
}

impl Fiber {
    /// The bytes below `launch`'s `top` that must outlive the start.
    pub const LAUNCH_RESERVE: usize = 16;

    #[inline]
    pub fn thread_pointer(&self) -> usize {
        self.switch.thread_pointer.get()
    }

    pub fn set_thread_pointer(&self, pointer: usize) {
        self.switch.thread_pointer.set(pointer);
    }

    /// Fetches the fields that a switch reads.
    #[inline]
    pub fn prefetch(&self) {
        let start = core::ptr::from_ref(self) as usize;
        (0..3).for_each(|line| arch::prefetch(start + line * CACHE_LINE));
    }

    /// Fetches the frames that the fiber will return through, and its thread descriptor.
    #[inline]
    pub fn prefetch_stack(&self) {
        let frame = self.frame.load(Relaxed);
        (-9..12).for_each(|line| arch::prefetch(frame.wrapping_add_signed(line * CACHE_LINE as isize)));
        arch::prefetch(crate::glibc::cancellation_word(self.thread_pointer()));
        arch::thread::prefetch_locals(self.thread_pointer());
    }

    pub fn is_launched(&self) -> bool {
        !self.switch.yielder.get().is_null()
    }

    /// Makes the first `resume` call `start`, which never returns, with the caller's `ThreadState`.
    ///
    /// # Safety
    /// `top` is the aligned top of a stack for this fiber, which nobody is running.
    pub unsafe fn launch(&'static self, top: StackPointer, start: impl FnOnce() + 'static) {
        let coroutine = Coroutine::with_stack(StackTop(top), move |yielder: &Yielder<(), Suspend>, ()| {
            self.switch.yielder.set(yielder);
            start();
        });
        self.switch.state.set(ThreadState::read());
        // SAFETY: by the caller's promise.
        unsafe { (*self.switch.coroutine.get()).write(coroutine) };
    }

    /// Runs the fiber until it suspends. `state` is the kernel thread's, before and after.
    ///
    /// # Safety
    /// The fiber is launched, has not exited, and nobody else is running it.
    #[inline(always)]
    pub unsafe fn resume(&self, state: &mut ThreadState) -> Suspend {
        self.switch.state.get().replace(state);
        // SAFETY: by the caller's promise. The carrier uses no thread-local storage, so it need not switch back.
        let result = unsafe {
            arch::thread::set_thread_pointer(self.thread_pointer());
            (*self.switch.coroutine.get()).assume_init_mut().resume(())
        };
        *state = ThreadState::read();
        self.switch.state.set(*state);
        match result {
            CoroutineResult::Yield(why) => why,
            CoroutineResult::Return(()) => Suspend::Exit,
        }
    }

    /// Returns to the carrier. Only the scheduler calls this, on the fiber that is running.
    #[inline]
    pub(crate) fn suspend(&self, why: Suspend) {
        // SAFETY: the yielder lives at the top of the stack for as long as the fiber does.
        unsafe { (*self.switch.yielder.get()).suspend(why) }
    }
}
