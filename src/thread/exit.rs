//! Ending a thread.

use once_cell::race::OnceBox;

use super::join::{self, Cleared};
use crate::arch::{self, PAGE};
use crate::fiber::{Fiber, Flag, registry};
use crate::io::lifecycle;
use crate::scheduler::{self, Endings, Worker, roaming};
use crate::signal::{mask, process};
use crate::sync::Relaxed;
use crate::sys::signals::ALL;
use crate::sys::{Result, Sysno, syscall};

static EXIT_OBSERVER: OnceBox<fn()> = OnceBox::new();

/// Has `observer` called, as runtime code, after each thread has ended.
pub fn set_exit_observer(observer: fn()) {
    EXIT_OBSERVER.get_or_init(|| alloc::boxed::Box::new(observer));
}

pub static ENDINGS: Endings = Endings { exited: after_exit, killed: after_kill };

/// Returns only to have the call restarted after a signal handler.
pub fn exit(fiber: &'static Fiber, status: usize) -> Result<usize> {
    roaming::go_home(fiber);
    mask::set(fiber, ALL)?;
    if fiber.is(Flag::Bound) {
        // SAFETY: nothing on the carrier's stack is needed again, and `exit_bound` does not return.
        unsafe {
            arch::stack::call_on(fiber.carrier().stack_top() - PAGE, move |_| exit_bound(fiber, status))
        };
    }
    // The count is of no more use, and carries the status to `after_exit`.
    fiber.streak.set(status as u32);
    scheduler::exit(fiber)
}

/// Runs on the carrier's stack, since a joiner frees the fiber's as soon as the id is cleared.
fn after_exit(fiber: &'static Fiber, here: Option<&'static Worker>) {
    let (status, worker) = (fiber.streak.get(), fiber.worker());
    let word = Cleared::clear(fiber);
    release(fiber, status as usize);
    word.wake(here);
    worker.inspect(|worker| worker.scheduler().leave());
}

fn after_kill(fiber: &'static Fiber) {
    lifecycle::forget_waits_of(fiber);
    if fiber.is(Flag::JoinedInKernel) {
        // Its word is cleared, and may be another thread's by now.
        fiber.clear_tid.store(0, Relaxed);
    }
    fiber.streak.set(0);
    after_exit(fiber, None);
    // It may have been told of a signal for the process.
    process::route();
}

/// Ends in a real exit, so that the kernel releases robust locks before it clears the id.
fn exit_bound(fiber: &'static Fiber, status: usize) -> ! {
    let carrier = fiber.carrier();
    carrier.set_mask(ALL);
    // SAFETY: the thread pointer is ours.
    unsafe { arch::thread::set_current(fiber.thread_pointer(), core::ptr::null(), false) };
    roaming::close_home(fiber);
    fiber.leave_scheduler();
    join::leave_to_kernel(fiber);
    release(fiber, status);
    carrier.exit(status)
}

/// The process ends with its last thread, whatever carriers remain.
fn release(fiber: &'static Fiber, status: usize) {
    // SAFETY: every caller has left the fiber's stacks.
    unsafe { fiber.spare_stack.free() };
    if registry::release(fiber) == 0 {
        // SAFETY: does not return.
        let _ = unsafe { syscall!(Sysno::exit_group, status) };
    }
    EXIT_OBSERVER.get().inspect(|observer| observer());
}
