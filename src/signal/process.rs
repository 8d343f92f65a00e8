//! Signals for the process. The kernel gives them to any bound fiber that does not block them; for
//! the rest, a shared fiber is told to look.
//!
//! A signal stays in the kernel until its handler is about to be entered. A fiber that took it any
//! earlier might block it meanwhile, and so keep it from the others.

use super::actions;
use crate::arch::signal_frame::SignalInfo;
use crate::fiber::{Attention, Current, Fiber, registry};
use crate::scheduler::{self, placement};
use crate::sync::{AtomicRef, AtomicU64, ForkChild, GlobalLock, Rank, SeqCst};
use crate::sys::held_signals::HeldSignals;
use crate::sys::signals::{self, SignalSet, bit};

static LAST_SEEN: AtomicU64 = AtomicU64::new(0);
/// Signals for the process that carriers cannot block, and that reached a wrong one.
pub(super) static MISDIRECTED: HeldSignals = HeldSignals::new();
/// Whom the time of a profiler's sample belongs to, if that came between two fibers.
static SAMPLED: AtomicRef<Fiber> = AtomicRef::none();
/// Keeps an older look at the kernel from overwriting a newer one.
static ROUTING: GlobalLock<{ Rank::SignalRouting as usize }, ()> = GlobalLock::new(());

/// Includes every signal that `route` left for whoever next unblocks it.
#[inline]
pub(super) fn last_seen_pending() -> SignalSet {
    LAST_SEEN.load(SeqCst)
}

#[inline]
pub fn has_misdirected() -> bool {
    MISDIRECTED.set() != 0
}

/// Makes such a signal pending for the process. The caller must then route it.
pub fn hold(info: SignalInfo) {
    MISDIRECTED.put(info);
}

/// Has the next misdirected signal offered to this fiber first.
pub(super) fn prefer(fiber: Option<&'static Fiber>) {
    SAMPLED.set(fiber);
}

/// What is pending for the process and blocked by the calling kernel thread.
pub fn pending() -> SignalSet {
    let _routing = ROUTING.lock();
    let pending = signals::pending() | MISDIRECTED.set();
    // Pairs with `mask::changed`: either it sees this, or `route` sees the new mask.
    LAST_SEEN.store(pending, SeqCst);
    pending
}

/// The members of `set` that the kernel has no thread for.
fn unclaimed(set: SignalSet) -> SignalSet {
    let is_claimed = |signal| registry::any_with_own_tid(|fiber| fiber.signal_mask() & bit(signal) == 0);
    let claimed =
        signals::members(set).filter(|&signal| is_claimed(signal)).fold(0, |set, signal| set | bit(signal));
    set & (!claimed | MISDIRECTED.set())
}

/// Tells a fiber about each pending signal that nobody else will take.
#[cold]
pub fn route() {
    offer(unclaimed(pending()));
}

/// As `route`, but the running fiber takes what it can itself.
pub fn route_from(sender: Current) {
    let (left, blocked) = (unclaimed(pending()), sender.signal_mask());
    if left & !blocked != 0 {
        sender.demand(Attention::PROCESS_SIGNAL);
    }
    offer(left & blocked);
}

fn offer(mut left: SignalSet) {
    registry::with_all(|fibers| {
        let preferred = SAMPLED.get().filter(|fiber| left & signals::PROFILING != 0 && fiber.id() != 0);
        let mut fibers = preferred.into_iter().chain(fibers);
        while left != 0
            && let Some(fiber) = fibers.next()
        {
            let blocked = fiber.unwanted_signals();
            if left & !blocked != 0 {
                // A kick is a signal too, and makes the signalfd report again. A second one would start a storm.
                if !fiber.attention().contains(Attention::PROCESS_SIGNAL) {
                    scheduler::interrupt(fiber, Attention::PROCESS_SIGNAL);
                }
                left &= blocked;
            }
        }
    });
}

/// The signal that the running fiber would take next.
pub(super) fn next_for(fiber: Current) -> Option<i32> {
    let open = !fiber.signal_mask();
    // Most looks follow a change of mask and find nothing, which needs no lock.
    if (signals::pending() | MISDIRECTED.set() | last_seen_pending()) == 0 {
        return None;
    }
    signals::first(unclaimed(pending() & open))
}

/// `None` if another thread was quicker.
pub(super) fn take(signal: i32) -> Option<SignalInfo> {
    MISDIRECTED.take(bit(signal)).or_else(|| signals::dequeue(bit(signal)))
}

/// Keeps a roaming main thread from running on past a signal that was sent before its call returned.
///
/// Such a signal is still in the kernel, or the home has woken to take it. The looks are in that order.
#[inline]
pub fn await_home(main: Current) {
    if let awaited @ 1.. = actions::handled() & !main.signal_mask() {
        look_for(main, awaited);
    }
}

#[cold]
fn look_for(main: Current, awaited: SignalSet) {
    if signals::pending() & awaited != 0 {
        main.demand(Attention::RECALL);
    } else {
        placement::await_home_asleep(main);
    }
}

pub fn after_fork(_: &ForkChild) {
    LAST_SEEN.store(0, SeqCst);
    MISDIRECTED.clear();
}
