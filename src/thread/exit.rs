//! Ending a thread.

use super::join::{self, Cleared};
use super::observer;
use crate::arch::{self, PAGE};
use crate::fiber::{Current, Fiber, registry};
use crate::io::{closing, cork};
use crate::outcome::Outcome;
use crate::scheduler::{self, Lifecycle, Worker, placement};
use crate::signal::{mask, process};
use crate::sync::Relaxed;
use crate::sys::signals::{ALL, KICK, bit};
use crate::sys::{Sysno, syscall};

/// The fiber is not roaming. Returns only to have the call made again after a signal handler.
pub fn exit(fiber: Current, status: u32) -> Outcome {
    // glibc has usually blocked all but its own signal, which is never queued for a shared fiber.
    if fiber.is_bound() || fiber.signal_mask() | bit(KICK) != ALL {
        mask::set(fiber, ALL, false)?;
    }
    fiber.life.exit_status.store(status, Relaxed);
    if fiber.is_bound() {
        // SAFETY: nothing on the carrier's stack is needed again, and `exit_bound` does not return.
        unsafe { arch::stack::call_on(fiber.carrier().stack_top() - PAGE, move |_| exit_bound(fiber)) };
    }
    scheduler::exit(fiber)
}

/// Ends in a real exit, so that the kernel releases robust locks before it clears the id.
///
/// # Safety
/// The caller is on the carrier's stack.
unsafe fn exit_bound(fiber: Current) -> ! {
    let (carrier, status) = (fiber.carrier(), fiber.life.exit_status.load(Relaxed));
    carrier.set_mask(ALL);
    placement::end_bound(fiber);
    // SAFETY: the thread pointer and the carrier are the caller's own, and it has left the fiber's stacks.
    unsafe {
        arch::thread::set_current(fiber.thread_pointer(), core::ptr::null(), false);
        release(*fiber);
        carrier.exit(status as usize)
    }
}

impl Lifecycle for Fiber {
    /// Runs on the carrier's stack, since a joiner frees the fiber's as soon as the id is cleared.
    unsafe fn exited(fiber: &'static Fiber, here: Option<&'static Worker>) {
        let worker = fiber.worker();
        let word = Cleared::clear(fiber);
        // SAFETY: by the caller's promise.
        unsafe { release(fiber) };
        word.wake(here);
        if let Some(worker) = worker {
            worker.scheduler().leave();
        }
    }

    unsafe fn killed(fiber: &'static Fiber) {
        closing::forget_waits_of(fiber);
        cork::push_for(fiber);
        if fiber.life.is_joined_in_kernel.load(Relaxed) {
            // Its word is cleared, and may be another thread's by now.
            fiber.life.clear_tid.store(0, Relaxed);
        }
        // SAFETY: by the caller's promise.
        unsafe { Self::exited(fiber, None) };
        // It may have been told of a signal for the process.
        process::route();
    }

    fn left_scheduler(fiber: Current) {
        join::leave_to_kernel(fiber);
    }

    fn reconsider(fiber: Current) {
        super::unbinding::check_children(fiber);
    }
}

/// The process ends with its last thread, whatever carriers remain.
///
/// # Safety
/// As for `registry::release`.
#[inline]
unsafe fn release(fiber: &'static Fiber) {
    let status = fiber.life.exit_status.load(Relaxed);
    // SAFETY: by the caller's promise, and `exit_group` does not return.
    unsafe {
        if registry::release(fiber) == 0 {
            let _ = syscall!(Sysno::exit_group, status);
        }
    }
    observer::report_end();
}
