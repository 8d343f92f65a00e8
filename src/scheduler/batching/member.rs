//! When a fiber gives way to its cohort.

use super::site::{CallSite, Scores};
use crate::fiber::{Current, Fiber, Stage, Suspend};
use crate::outcome::{Interrupted, Outcome, Restart};
use crate::scheduler::{self, Worker};
use crate::sync::{AtomicU16, Relaxed, bump};

/// Positive for a call that has held up others who wanted a lock. It wears off with use.
static CONVOYS: Scores = Scores::zeros();
const CONVOY: i8 = 64;
/// The score falls at one call in this many.
const WEAR: u64 = 7;

/// What a fiber has done since it last waited.
#[derive(Default)]
pub struct Member(AtomicU16);

/// The `CallSite` at which it last gave way, or 0.
const SITE: u16 = CallSite::MASK;
const HAS_SENT: u16 = 1 << 14;
/// It has received after that, which is most likely another request.
const HAS_BEGUN_AGAIN: u16 = 1 << 15;

impl Member {
    #[inline(always)]
    pub(in crate::scheduler) fn reset(&self) {
        self.0.store(0, Relaxed);
    }

    #[inline(always)]
    fn get(&self, bits: u16) -> u16 {
        self.0.load(Relaxed) & bits
    }

    #[inline(always)]
    fn set(&self, bits: u16, value: u16) {
        self.0.store(self.get(!bits) | value, Relaxed);
    }
}

/// Makes a call together with those of the fiber's cohort, if it has one.
#[inline(always)]
pub fn in_turn(fiber: Current, site: CallSite, call: impl FnOnce() -> Outcome) -> Outcome {
    // A signal that came before the call is handled before it.
    if give_way(fiber, site, Stage::Call) && fiber.needs_attention() {
        return Err(Interrupted(Restart::Always));
    }
    let outcome = call();
    let member = &fiber.scheduling.member;
    // A quick client has sent its next request while the cohort was at work. That goes behind the earlier ones.
    if member.get(HAS_BEGUN_AGAIN) != 0 && member.get(SITE) != 0 && may_wait(fiber, site) {
        scheduler::yield_now(fiber);
    } else {
        give_way(fiber, site, Stage::Program);
    }
    outcome
}

/// Lets the others in the fiber's cohort catch up before it runs `stage`. False if it has gone straight on.
#[inline(always)]
fn give_way(fiber: Current, site: CallSite, stage: Stage) -> bool {
    let gives_way = fiber.held_worker().is_some_and(Worker::advises_giving_way) && may_wait(fiber, site);
    if gives_way {
        fiber.scheduling.member.set(SITE, site.0);
        // SAFETY: it has a worker, so it is not bound, and the trampoline does not come here.
        unsafe { fiber.suspend(Suspend::GiveWay(stage)) };
        if fiber.held_worker().is_none() {
            scheduler::end_burst(fiber);
        }
    }
    gives_way
}

#[inline]
fn may_wait(fiber: Current, site: CallSite) -> bool {
    let holds_lock = CONVOYS.of(site) > 0;
    if holds_lock && fiber.cpu.switched_at().is_multiple_of(WEAR) {
        CONVOYS.change(site, |score| score.max(1) - 1);
    }
    !holds_lock && !fiber.is_tied() && !fiber.needs_attention()
}

/// Notes that the fiber has sent something on a socket, or has received something. The trials measure
/// progress by these alone, since a program may make more or fewer of its other calls for a request.
#[inline(always)]
pub fn note_transfer(fiber: Current, has_sent: bool) {
    if let Some(worker) = fiber.held_worker() {
        bump(&worker.batching.transfers, 1);
    }
    let member = &fiber.scheduling.member;
    if has_sent {
        member.set(HAS_SENT, HAS_SENT);
    } else if member.get(HAS_SENT) != 0 {
        member.set(HAS_BEGUN_AGAIN, HAS_BEGUN_AGAIN);
    }
}

/// Notes that the fiber is waking `waiter`. If that began to wait while the fiber had given way, and the
/// fiber `is_unlocking`, it held a lock there.
#[inline(always)]
pub fn note_wake(fiber: Current, waiter: &Fiber, is_unlocking: impl FnOnce() -> bool) {
    if let site @ 1.. = fiber.scheduling.member.get(SITE)
        && let Some(worker) = fiber.held_worker()
        && (worker.batching.began_at.load(Relaxed)..=fiber.cpu.switched_at())
            .contains(&waiter.cpu.switched_at())
        && is_unlocking()
    {
        CONVOYS.change(CallSite(site), |score| score.saturating_add(CONVOY));
    }
}
