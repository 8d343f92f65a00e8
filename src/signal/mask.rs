//! A fiber's signal mask. Only a bound fiber's is also the kernel's.

use super::process;
use crate::arch::interruptible;
use crate::fiber::{Fiber, Flag, SavedMask, attention};
use crate::scheduler::carrier::SHARED_MASK;
use crate::scheduler::roaming;
use crate::sync::{Relaxed, SeqCst};
use crate::sys::signals::{ALL, ALWAYS_OPEN, JOB_CONTROL, KICK, SET_SIZE, SignalSet, bit};
use crate::sys::{Errno, Result};

/// The mask that the fiber's carrier has while program code runs.
pub(super) fn real(fiber: &Fiber) -> SignalSet {
    if fiber.is(Flag::Bound) { fiber.signal_mask.load(Relaxed) & !ALWAYS_OPEN } else { SHARED_MASK }
}

/// Gives the carrier this mask, unless it has recorded a signal, and so has no room for another.
pub fn set_real(fiber: &Fiber, mask: SignalSet) -> Result<()> {
    let known = &fiber.carrier().real_mask;
    if known.swap(mask, Relaxed) == mask {
        return Ok(());
    }
    let arguments = [libc::SIG_SETMASK as usize, &raw const mask as usize, 0, SET_SIZE, 0, 0];
    // SAFETY: reads a local.
    unsafe {
        interruptible::syscall(
            libc::SYS_rt_sigprocmask as usize,
            &arguments,
            &fiber.gate.attention,
            attention::RECORDED,
        )
    }
    .map(drop)
    .inspect_err(|_| known.store(!0, Relaxed))
}

/// Runs a call on a terminal, which stops a background process only if the caller's mask lets it.
pub fn with_job_control<T>(fiber: &Fiber, call: impl FnOnce() -> Result<T>) -> Result<T> {
    let result =
        set_real(fiber, real(fiber) & (!JOB_CONTROL | fiber.signal_mask.load(Relaxed))).and_then(|()| call());
    // Puts the carrier's mask back on the way out.
    fiber.demand(attention::RECORDED);
    result
}

pub(super) fn sync_real(fiber: &Fiber) -> Result<()> {
    set_real(fiber, real(fiber))
}

/// The main thread must be at home for any mask but the one it left with, and glibc's own brief one.
fn suits_roaming(mask: SignalSet) -> bool {
    mask == roaming::home_mask() || mask == ALL
}

/// Fails, to be restarted, if a signal that the old mask let in must be handled first.
#[inline(always)]
pub fn set(fiber: &'static Fiber, new: SignalSet) -> Result<()> {
    let new = new & ALL;
    if roaming::is_away(fiber) && !suits_roaming(new) {
        roaming::go_home(fiber);
    }
    let old = fiber.signal_mask.swap(new, SeqCst);
    if fiber.is(Flag::Bound) {
        sync_real(fiber).inspect_err(|_| fiber.signal_mask.store(old, SeqCst))?;
    }
    // Only glibc blocks its own signal, round each thread's creation, which must need no system call.
    changed(fiber, old, new, old & bit(KICK) == 0);
    Ok(())
}

/// Sets the mask on the way into or out of a handler. The caller sees to the kernel's.
pub(super) fn set_for_handler(fiber: &'static Fiber, new: SignalSet) {
    let new = new & ALL;
    let old = fiber.signal_mask.swap(new, SeqCst);
    if roaming::is_away(fiber) && !suits_roaming(new) {
        fiber.demand(attention::BIND);
    }
    changed(fiber, old, new, false);
}

#[inline(always)]
fn changed(fiber: &'static Fiber, old: SignalSet, new: SignalSet, asks_kernel: bool) {
    if fiber.pending.set() & !new != 0 {
        fiber.demand(attention::SIGNAL);
    }
    let seen = process::last_seen_pending();
    if old & !new & if asks_kernel { ALL } else { seen } != 0
        && (fiber.own_tid().is_none() || process::has_strays())
    {
        fiber.demand(attention::PROCESS_SIGNAL);
    }
    if new & !old & seen != 0 {
        process::route();
    }
}

/// Runs a call such as `ppoll`, whose mask stays until a handler that it let in has been entered.
/// A bound fiber's `call` gives the mask to the kernel itself.
pub fn during<T>(
    fiber: &'static Fiber,
    temporary: Option<SignalSet>,
    call: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let Some(temporary) = temporary else { return call() };
    roaming::go_home(fiber);
    let old = fiber.signal_mask.swap(temporary & ALL, SeqCst);
    changed(fiber, old, temporary, true);
    let result = call();
    fiber.saved_mask.set(SavedMask::new(old | !ALL));
    if !matches!(result, Err(Errno::ERESTARTNOHAND)) {
        restore_saved(fiber);
    }
    result
}

pub(super) fn take_saved(fiber: &Fiber) -> Option<SignalSet> {
    fiber.saved_mask.take().map(|mask| mask.get() & ALL)
}

pub(super) fn restore_saved(fiber: &'static Fiber) {
    if let Some(mask) = take_saved(fiber) {
        set_for_handler(fiber, mask);
        if fiber.carrier().real_mask.load(Relaxed) != real(fiber) {
            fiber.demand(attention::RECORDED);
        }
    }
}
