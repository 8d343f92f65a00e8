//! Signals for the process. The kernel gives them to any bound fiber that does not block them; for
//! the rest, a shared fiber is told to look.
//!
//! A signal stays in the kernel until its handler is about to be entered. A fiber that took it any
//! earlier might block it meanwhile, and so keep it from the others.

use super::actions;
use crate::arch::signal_frame::SignalInfo;
use crate::fiber::{Fiber, attention, registry};
use crate::scheduler::{self, roaming};
use crate::sync::{Alone, AtomicU64, Mutex, Relaxed, SeqCst};
use crate::sys::held_signals::HeldSignals;
use crate::sys::signals::{self, SignalSet, bit};

static LAST_SEEN: AtomicU64 = AtomicU64::new(0);
/// Fault signals that were sent with `kill`. Carriers cannot block them, so they may reach a wrong one.
pub static STRAYS: HeldSignals = HeldSignals::new();
/// Keeps an older look at the kernel from overwriting a newer one.
static ROUTING: Mutex<()> = Mutex::new(());

/// Includes every signal that `route` left for whoever next unblocks it.
#[inline]
pub(super) fn last_seen_pending() -> SignalSet {
    LAST_SEEN.load(SeqCst)
}

#[inline]
pub fn has_strays() -> bool {
    STRAYS.set() != 0
}

/// What is pending for the process and blocked by the calling kernel thread.
pub fn pending() -> SignalSet {
    let _routing = ROUTING.lock();
    let pending = signals::pending() | STRAYS.set();
    // Pairs with `mask::changed`: either it sees this, or `route` sees the new mask.
    LAST_SEEN.store(pending, SeqCst);
    pending
}

/// The members of `set` that the kernel has no thread for.
fn unclaimed(set: SignalSet) -> SignalSet {
    let is_claimed =
        |signal| registry::any_with_own_tid(|fiber| fiber.signal_mask.load(SeqCst) & bit(signal) == 0);
    let claimed =
        signals::members(set).filter(|&signal| is_claimed(signal)).fold(0, |set, signal| set | bit(signal));
    set & (!claimed | STRAYS.set())
}

/// Tells a fiber about each pending signal that nobody else will take.
#[cold]
pub fn route() {
    offer(unclaimed(pending()));
}

/// As `route`, but the running fiber takes what it can itself.
pub fn route_from(sender: &Fiber) {
    let (left, blocked) = (unclaimed(pending()), sender.signal_mask.load(SeqCst));
    if left & !blocked != 0 {
        sender.demand(attention::PROCESS_SIGNAL);
    }
    offer(left & blocked);
}

fn offer(mut left: SignalSet) {
    registry::with_all(|fibers| {
        while left != 0
            && let Some(fiber) = fibers.next()
        {
            let blocked = fiber.signal_mask.load(SeqCst);
            if left & !blocked != 0 {
                // A kick is a signal too, and makes the signalfd report again. A second one would start a storm.
                if fiber.gate.attention.load(SeqCst) & attention::PROCESS_SIGNAL == 0 {
                    scheduler::interrupt(fiber, attention::PROCESS_SIGNAL);
                }
                left &= blocked;
            }
        }
    });
}

/// The signal that the running fiber would take next.
pub(super) fn next_for(fiber: &Fiber) -> Option<i32> {
    let open = !fiber.signal_mask.load(SeqCst);
    // Most looks follow a change of mask and find nothing, which needs no lock.
    if (signals::pending() | STRAYS.set() | last_seen_pending()) == 0 {
        return None;
    }
    signals::first(unclaimed(pending() & open))
}

/// `None` if another thread was quicker.
pub(super) fn take(signal: i32) -> Option<SignalInfo> {
    STRAYS.take(bit(signal)).or_else(|| signals::dequeue(bit(signal)))
}

/// Keeps a roaming main thread from running on past a signal that was sent before its call returned.
///
/// Such a signal is still in the kernel, or the home has woken to take it. The looks are in that order.
pub fn await_home(main: &'static Fiber) {
    let awaited = actions::handled() & !main.signal_mask.load(Relaxed);
    if awaited == 0 {
        return;
    }
    if signals::pending() & awaited != 0 {
        main.demand(attention::BIND);
    } else {
        roaming::await_sleep_or_recall(main);
    }
}

pub(super) fn after_fork(alone: &Alone) {
    ROUTING.reset(alone, ());
    LAST_SEEN.store(0, Relaxed);
    STRAYS.clear();
}
