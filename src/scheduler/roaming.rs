//! Lets the main thread run on the workers while its own kernel thread, its *home*, waits.
//!
//! A main thread that creates, wakes and joins fibers would otherwise pay a kernel wake-up for each.
//! Its home keeps its id and its signal mask, and calls it back when a signal arrives there.

use corosensei::stack::StackPointer;

use super::staff::Job;
use super::stopwatch::Stopwatch;
use super::{Carrier, park};

use crate::arch::stack;
use crate::fiber::{Fiber, Flag, Suspend, attention};
use crate::sync::{AtomicBool, AtomicRef, AtomicU64, Relaxed, SeqCst};
use crate::sys;
use crate::sys::signals::{ALL, ALWAYS_OPEN, SignalSet};

/// How many calls that a worker would make cheaper it takes for the main thread to leave home.
const WORTH_LEAVING: u32 = 100;
/// Room for the coroutine to start in, at the top of the home's stack.
const LAUNCH_PAD: usize = 8192;

static MAIN: AtomicRef<Fiber> = AtomicRef::none();
static HOME: AtomicRef<Carrier> = AtomicRef::none();
static IS_WAITING: AtomicBool = AtomicBool::new(false);
static HOME_MASK: AtomicU64 = AtomicU64::new(0);

/// Names the running fiber as the main thread.
pub fn set_home(fiber: &'static Fiber) {
    MAIN.set(Some(fiber));
    HOME.set(Some(fiber.carrier()));
    IS_WAITING.store(false, SeqCst);
}

#[inline]
pub fn is_main(fiber: &Fiber) -> bool {
    MAIN.get().is_some_and(|main| core::ptr::eq(main, fiber)) && fiber.own_tid() == Some(fiber.id())
}

#[inline]
pub fn is_away(fiber: &Fiber) -> bool {
    !fiber.is(Flag::Bound) && fiber.own_tid().is_some()
}

/// The signal mask that the main thread left home with.
pub fn home_mask() -> SignalSet {
    HOME_MASK.load(Relaxed)
}

/// Counts a call that would be cheaper on a worker, and says whether to `leave`.
#[inline]
pub fn is_worth_leaving(fiber: &Fiber) -> bool {
    if !fiber.is(Flag::Bound) || fiber.is(Flag::Pinned) || fiber.is(Flag::Unhooked) || !is_main(fiber) {
        return false;
    }
    fiber.streak.set(fiber.streak.get().saturating_add(1));
    // It must not leave with the mask that glibc sets for a moment, or it would have to come straight back.
    fiber.streak.get() > WORTH_LEAVING
        && fiber.signal_mask.load(Relaxed) != ALL
        && fiber.worker().is_some()
        && !fiber.needs_attention()
}

/// Moves the running main thread to the workers.
#[cold]
pub fn leave(fiber: &'static Fiber) {
    HOME_MASK.store(fiber.signal_mask.load(Relaxed), Relaxed);
    if !fiber.is_launched() || !IS_WAITING.load(SeqCst) {
        become_coroutine(fiber);
    }
    fiber.clear(Flag::Bound);
    fiber.suspend(Suspend::Roam);
}

/// Puts a carrier's loop under the running main thread, so that it has something to suspend to.
fn become_coroutine(fiber: &'static Fiber) {
    let home = fiber.carrier();
    Stopwatch::start().lap(fiber, Some(home.tid()));
    let Some(pad) = StackPointer::new(home.stack_top()) else { return };
    // SAFETY: whatever was on the home's stack is dead: it is unused, or was left behind by `fork`.
    unsafe {
        stack::call_on(pad.get() - LAUNCH_PAD, move |program| {
            fiber.launch(pad, move || program.resume());
            IS_WAITING.store(true, SeqCst);
            loop {
                home.run_alone(fiber);
                wait_for_return(home, fiber);
            }
        });
    }
}

fn wait_for_return(home: &'static Carrier, fiber: &'static Fiber) {
    // The trampoline closes the mask when it records a signal.
    let recall = || {
        if home.real_mask.load(Relaxed) != home_mask() & !ALWAYS_OPEN {
            park::interrupt(fiber, attention::BIND);
        }
    };
    loop {
        match home.mailbox.check(None, recall) {
            Ok(Some(_)) => return,
            Ok(None) => home.exit(0),
            Err(_) => {}
        }
    }
}

/// Asks the main thread to come home, if it is away.
pub fn recall() {
    if let Some(main) = MAIN.get().filter(|main| is_away(main)) {
        park::interrupt(main, attention::BIND);
    }
}

/// Waits until the home is asleep, and so has taken no signal, or has called the running main thread back.
pub fn await_sleep_or_recall(main: &Fiber) {
    if let Some(home) = HOME.get() {
        sys::await_briefly(u64::MAX, || sys::has_sleeper(&home.mailbox.bell) || main.needs_attention());
    }
}

/// Ends the home of a main thread that was killed while it was away.
pub(super) fn abandon_home(fiber: &Fiber) {
    if let Some(home) = HOME.get().filter(|_| is_away(fiber)) {
        close_home(fiber);
        home.mailbox.post(None);
    }
}

/// The main thread, if this carrier is its home and is waiting for it.
pub fn awaited_at(carrier: &Carrier) -> Option<&'static Fiber> {
    MAIN.get()
        .filter(|_| HOME.get().is_some_and(|home| core::ptr::eq(home, carrier)) && IS_WAITING.load(SeqCst))
}

/// Called by the trampoline on the home, which then calls the main thread back for the recorded signal.
pub fn ring(home: &Carrier) {
    home.mailbox.bell.fetch_add(1, SeqCst);
}

/// Brings the running main thread back to its own kernel thread, if it is away.
#[inline]
pub fn go_home(fiber: &'static Fiber) {
    if is_away(fiber) {
        fiber.carrier().restore_shared_mask();
        fiber.suspend(Suspend::GoHome);
        fiber.set(Flag::Bound);
        // Takes the signal that called it back, and brings the kernel's mask up to date.
        fiber.demand(attention::RECORDED);
        fiber.streak.set(0);
    }
}

pub(super) fn arrive(fiber: &'static Fiber) {
    HOME.get().into_iter().for_each(|home| home.mailbox.post(Some(Job::Fiber(fiber))));
}

/// Forgets a main thread that is ending.
pub fn close_home(fiber: &Fiber) {
    if is_main(fiber) {
        MAIN.set(None);
        HOME.set(None);
    }
}
