//! A fiber's signal mask. Only a bound fiber's is also the kernel's.

use super::process;
use crate::arch::interruptible;
use crate::fiber::{Attention, Current};
use crate::outcome::{Interrupted, Outcome, Restart};
use crate::scheduler::carrier::shared_mask;
use crate::scheduler::placement;
use crate::sys::Sysno;
use crate::sys::signals::{ALL, ALWAYS_OPEN, JOB_CONTROL, KICK, SET_SIZE, SignalSet, bit};

/// The mask that the fiber's carrier has while program code runs.
pub(super) fn real(fiber: Current) -> SignalSet {
    if fiber.is_bound() { fiber.signal_mask() & !ALWAYS_OPEN } else { shared_mask() }
}

/// Gives the carrier this mask, unless it has recorded a signal, and so has no room for another.
pub fn set_real(fiber: Current, mask: SignalSet) -> Outcome<()> {
    let carrier = fiber.carrier();
    if carrier.real_mask() == Some(mask) {
        return Ok(());
    }
    carrier.note_mask(Some(mask));
    let arguments = [libc::SIG_SETMASK as usize, &raw const mask as usize, 0, SET_SIZE, 0, 0];
    // SAFETY: reads a local.
    unsafe {
        interruptible::syscall(
            Sysno::rt_sigprocmask.id() as usize,
            &arguments,
            fiber.attention_word(),
            Attention::RECORDED.bits(),
        )
    }
    .map(drop)
    .inspect_err(|_| carrier.note_mask(None))
}

/// Runs a call on a terminal, which stops a background process only if the caller's mask lets it.
pub fn with_job_control<T>(fiber: Current, call: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
    let result = set_real(fiber, real(fiber) & (!JOB_CONTROL | fiber.signal_mask())).and_then(|()| call());
    // Puts the carrier's mask back on the way out.
    fiber.demand(Attention::RECORDED);
    result
}

pub(super) fn sync_real(fiber: Current) -> Outcome<()> {
    set_real(fiber, real(fiber))
}

/// The main thread must be at home for any mask but the one it left with. Its home goes on taking the
/// process's signals, which is harmless only under a full mask that `is_brief`.
fn suits_roaming(mask: SignalSet, is_brief: bool) -> bool {
    mask == placement::home_mask() || (is_brief && mask == ALL)
}

/// `is_brief` inside `pthread_create`. Fails, to be restarted, if a signal that the old mask let in must be handled first.
#[inline(always)]
pub fn set(fiber: Current, new: SignalSet, is_brief: bool) -> Outcome<()> {
    let new = new & ALL;
    if fiber.is_roaming() && !suits_roaming(new, is_brief) {
        placement::come_home(fiber);
    }
    let old = fiber.replace_mask(new);
    if fiber.is_bound() {
        sync_real(fiber).inspect_err(|_| _ = fiber.replace_mask(old))?;
    }
    // Only glibc blocks its own signal, round each thread's creation, which must need no system call.
    changed(fiber, old, new, old & bit(KICK) == 0);
    Ok(())
}

/// Sets the mask on the way into or out of a handler. The caller sees to the kernel's.
pub(super) fn set_for_handler(fiber: Current, new: SignalSet) {
    let new = new & ALL;
    let old = fiber.replace_mask(new);
    if fiber.is_roaming() && !suits_roaming(new, true) {
        fiber.demand(Attention::RECALL);
    }
    changed(fiber, old, new, false);
}

/// Looks for signals that the new mask lets in, and passes on those of the process that it keeps out.
/// Without `asks_kernel`, only the signals that were last seen pending count.
#[inline(always)]
fn changed(fiber: Current, old: SignalSet, new: SignalSet, asks_kernel: bool) {
    if fiber.pending.set() & !new != 0 {
        fiber.demand(Attention::SIGNAL);
    }
    let seen = process::last_seen_pending();
    if old & !new & if asks_kernel { ALL } else { seen } != 0
        && (fiber.own_tid().is_none() || process::has_misdirected())
    {
        fiber.demand(Attention::PROCESS_SIGNAL);
    }
    if new & !old & seen != 0 {
        process::route();
    }
}

/// Runs a call such as `ppoll`, whose mask stays until a handler that it let in has been entered.
/// A bound fiber's `call` gives the mask to the kernel itself.
pub fn during<T>(
    fiber: Current,
    temporary: Option<SignalSet>,
    call: impl FnOnce() -> Outcome<T>,
) -> Outcome<T> {
    let Some(temporary) = temporary else { return call() };
    placement::come_home(fiber);
    let old = fiber.replace_mask(temporary & ALL);
    changed(fiber, old, temporary, true);
    let result = call();
    fiber.save_mask(old);
    if !matches!(result, Err(Interrupted(Restart::IfUnhandled))) {
        restore_saved(fiber);
    }
    result
}

pub(super) fn restore_saved(fiber: Current) {
    if let Some(mask) = fiber.take_saved_mask() {
        set_for_handler(fiber, mask);
        if fiber.carrier().real_mask() != Some(real(fiber)) {
            fiber.demand(Attention::RECORDED);
        }
    }
}
