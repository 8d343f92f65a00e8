//! Signals for the process. The kernel gives them to any bound fiber that does not block them; for
//! the rest, a shared fiber is told to fetch them.

use crate::arch::signal_frame::SignalInfo;
use crate::fiber::{Fiber, attention, registry};
use crate::scheduler;
use crate::sync::{Alone, AtomicU64, Mutex, Relaxed, SeqCst};
use crate::sys::signals::{self, SignalSet, bit};

static LAST_SEEN: AtomicU64 = AtomicU64::new(0);
/// Fault signals that were sent with `kill`. Carriers cannot block them, so they may reach a wrong one.
static STRAYS: AtomicU64 = AtomicU64::new(0);
static STRAY_SENDER: AtomicU64 = AtomicU64::new(0);
/// Keeps an older look at the kernel from overwriting a newer one.
static ROUTING: Mutex<()> = Mutex::new(());

/// Includes every signal that `route` left for whoever next unblocks it.
#[inline]
pub(super) fn last_seen_pending() -> SignalSet {
    LAST_SEEN.load(SeqCst)
}

pub(super) fn keep_stray(info: &SignalInfo) {
    let (pid, uid) = info.sender();
    STRAY_SENDER.store(u64::from(pid) << 32 | u64::from(uid), SeqCst);
    STRAYS.fetch_or(bit(info.signal), SeqCst);
}

/// Takes one of the fault signals in `set` that were sent to the process.
pub fn take_stray(set: SignalSet) -> Option<SignalInfo> {
    let signal = signals::members(STRAYS.load(SeqCst) & set)
        .find(|&signal| STRAYS.fetch_and(!bit(signal), SeqCst) & bit(signal) != 0)?;
    let sender = STRAY_SENDER.load(SeqCst);
    Some(SignalInfo::new(signal, libc::SI_USER, (sender >> 32) as u32, sender as u32))
}

pub fn has_strays() -> bool {
    STRAYS.load(Relaxed) != 0
}

/// What is pending for the process and blocked by the calling kernel thread.
pub fn pending() -> SignalSet {
    let _routing = ROUTING.lock();
    let pending = signals::pending() | STRAYS.load(SeqCst);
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
    set & (!claimed | STRAYS.load(SeqCst))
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

/// Moves the signals that are the running fiber's to take into its queue.
pub(super) fn fetch(fiber: &Fiber) {
    let open = !fiber.signal_mask.load(SeqCst);
    for signal in signals::members(unclaimed((signals::pending() | STRAYS.load(SeqCst)) & open)) {
        while let Some(info) = take_stray(bit(signal)).or_else(|| signals::dequeue(bit(signal))) {
            fiber.pending.lock().accept(info);
            // A handler that blocks its signal leaves the rest to `mask::changed`. Nothing else would look.
            if super::actions::get(signal).blocks(signal) & bit(signal) != 0 {
                break;
            }
        }
    }
}

pub(super) fn after_fork(alone: &Alone) {
    ROUTING.reset(alone, ());
    LAST_SEEN.store(0, Relaxed);
    STRAYS.store(0, Relaxed);
}
