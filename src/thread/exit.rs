//! Ending a thread.

use once_cell::race::OnceBox;

use crate::fiber::{Fiber, Flag, registry};
use crate::scheduler::{self, Worker, roaming};
use crate::signal::mask;
use crate::sync::Relaxed;
use crate::sys::signals::ALL;
use crate::sys::{Result, Sysno, syscall, user};
use crate::{arch, futex};

/// Sets a join's key apart from a private futex at the same address, as the kernel does.
pub const JOIN_KEY_BIT: usize = 1;

static EXIT_OBSERVER: OnceBox<fn()> = OnceBox::new();

/// Has `observer` called, as runtime code, after each thread has ended.
pub fn set_exit_observer(observer: fn()) {
    EXIT_OBSERVER.get_or_init(|| alloc::boxed::Box::new(observer));
}

/// Returns only to have the call restarted after a signal handler.
pub fn exit(fiber: &'static Fiber, status: usize) -> Result<usize> {
    roaming::go_home(fiber);
    mask::set(fiber, ALL)?;
    if fiber.is(Flag::Bound) {
        exit_bound(fiber, status)
    }
    // The count is of no more use, and carries the status to `after_exit`.
    fiber.streak.set(status as u32);
    scheduler::exit(fiber, after_exit)
}

/// Runs on the carrier's stack, since a joiner frees the fiber's as soon as the id is cleared.
fn after_exit(fiber: &'static Fiber, here: Option<&'static Worker>) {
    let (word, status, worker) = (fiber.clear_tid.load(Relaxed), fiber.streak.get(), fiber.worker());
    // As in the kernel, a bad address is passed over.
    let _ = user::write_optional(word, &0u32);
    release(fiber, status as usize);
    // The kernel, too, wakes one.
    if let Some(joiner) = futex::take_one(word | JOIN_KEY_BIT, futex::ANY_BIT) {
        match here {
            Some(worker) => scheduler::wake_from_worker(joiner, worker),
            None => scheduler::wake(joiner, None),
        }
    }
    worker.inspect(|worker| worker.scheduler().leave());
}

/// Ends in a real exit, so that the kernel releases robust locks before it clears the id.
fn exit_bound(fiber: &'static Fiber, status: usize) -> ! {
    let (carrier, word) = (fiber.carrier(), fiber.clear_tid.load(Relaxed));
    carrier.set_mask(ALL);
    // SAFETY: the word is the one that glibc gave for this thread, and the thread pointer is ours.
    unsafe {
        if word != 0 {
            let _ = syscall!(Sysno::set_tid_address, word);
        }
        arch::thread::set_current(fiber.thread_pointer(), core::ptr::null(), false);
    }
    roaming::close_home(fiber);
    fiber.leave_scheduler();
    release(fiber, status);
    // They find the fiber gone, and wait again in the kernel.
    scheduler::wake_all(&futex::take(word | JOIN_KEY_BIT, usize::MAX, futex::ANY_BIT), None);
    carrier.exit(status)
}

/// The process ends with its last thread, whatever carriers remain.
fn release(fiber: &'static Fiber, status: usize) {
    if registry::release(fiber) == 0 {
        // SAFETY: does not return.
        let _ = unsafe { syscall!(Sysno::exit_group, status) };
    }
    EXIT_OBSERVER.get().inspect(|observer| observer());
}
