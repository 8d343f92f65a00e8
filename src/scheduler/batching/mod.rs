//! Runs like work together: the calls of several ready fibers back to back, and then their program code.
//!
//! The kernel's code and the program's evict each other from the caches and the branch predictors.
//! So a member of a *cohort* gives way just before a call and just after it, where Linux too may
//! preempt a thread. It makes the call itself, so nothing about the call changes.
//!
//! This file is the worker's side, and `member.rs` is the fiber's.

mod cohort;
mod member;
mod site;
mod trial;

pub use cohort::Cohort;
pub use member::{Member, in_turn, note_transfer, note_wake};
pub use site::{CallSite, Scores};
use trial::{Progress, Trial};

use super::Worker;
use super::queue::RunQueue;
use crate::fiber::{Fiber, Stage};
use crate::sync::{AtomicBool, AtomicU8, AtomicU64, AtomicUsize, Mutex, Relaxed, StaticBool, bump};
use crate::sys::clock::{self, MICROSECOND};

/// Nobody gives way any more in a cohort that is this old.
const LONGEST: u64 = 900 * MICROSECOND;
/// More would push each other's data out of the cache.
const MOST_MEMBERS: usize = 32;
const LEAST_MEMBERS: usize = 2;

static IS_ENABLED: StaticBool = StaticBool::new(true);

/// Switches cohorts and corks.
pub fn set_enabled(is_enabled: bool) {
    IS_ENABLED.store(is_enabled, Relaxed);
}

#[inline]
pub fn is_enabled() -> bool {
    IS_ENABLED.load(Relaxed)
}

/// Whether the running fiber should give way.
const IF_OTHERS_ARE_READY: u8 = 0;
const YES: u8 = 1;
const NO: u8 = 2;

/// A worker's part. Only its carrier writes it.
#[derive(Default)]
pub struct Batching {
    advice: AtomicU8,
    has_cohort: AtomicBool,
    /// The ticks when the last cohort began.
    began_at: AtomicU64,
    /// How many members the next has room for, beyond the least.
    extra_members: AtomicUsize,
    transfers: AtomicU64,
    idle_time: AtomicU64,
    trial: Mutex<Trial>,
}

impl Batching {
    #[inline]
    pub(super) fn has_cohort(&self) -> bool {
        self.has_cohort.load(Relaxed)
    }

    #[inline]
    pub(super) fn note_idle(&self, nanoseconds: u64) {
        bump(&self.idle_time, nanoseconds);
    }

    /// Between cohorts: decides whether the next fibers may begin one.
    pub(super) fn review(&self, now: u64) {
        let mut trial = self.trial.lock();
        trial.review(Progress {
            busy: clock::between(0, now).saturating_sub(self.idle_time.load(Relaxed)),
            transfers: self.transfers.load(Relaxed),
        });
        self.advice.store(if trial.wants_cohorts() { IF_OTHERS_ARE_READY } else { NO }, Relaxed);
    }
}

impl Worker {
    #[inline(always)]
    fn advises_giving_way(&self) -> bool {
        match self.batching.advice.load(Relaxed) {
            IF_OTHERS_ARE_READY => self.has_backlog() && is_enabled(),
            advice => advice == YES,
        }
    }

    /// Queues a fiber that has given way. The first begins a cohort.
    #[inline(never)]
    pub(super) fn enrol(&self, queue: &mut RunQueue, fiber: &'static Fiber, stage: Stage, now: u64) {
        let batching = &self.batching;
        if !batching.has_cohort() {
            batching.has_cohort.store(true, Relaxed);
            batching.began_at.store(now, Relaxed);
            queue.cohort.vacancies = LEAST_MEMBERS - 1 + batching.extra_members.load(Relaxed);
        }
        queue.cohort.push(fiber, stage);
    }

    /// Takes the next fiber while there is a cohort, and advises it.
    #[inline(never)]
    pub(super) fn pop_in_cohort(&self, queue: &mut RunQueue, now: u64) -> Option<&'static Fiber> {
        let age = clock::between(self.batching.began_at.load(Relaxed), now);
        if queue.cohort.is_empty() {
            self.end_cohort(&mut queue.cohort, age, now);
            return queue.pop();
        }
        if age > LONGEST / 2 {
            queue.cohort.vacancies = 0;
        }
        queue.cohort.is_overdue = age > LONGEST;
        let fiber = queue.pop();
        let has_company = !queue.cohort.is_empty() && !queue.cohort.is_overdue;
        self.batching.advice.store(if has_company { YES } else { NO }, Relaxed);
        fiber
    }

    /// Sizes the next cohort so that it ends a little before it is overdue.
    fn end_cohort(&self, cohort: &mut Cohort, age: u64, now: u64) {
        let batching = &self.batching;
        let extra = match batching.extra_members.load(Relaxed) {
            extra if age > LONGEST => extra * 3 / 4,
            extra if age < LONGEST * 3 / 4 => (extra + 1).min(MOST_MEMBERS - LEAST_MEMBERS),
            extra => extra,
        };
        batching.extra_members.store(extra, Relaxed);
        bump(&self.counters.batches, core::mem::take(&mut cohort.batches));
        bump(&self.counters.batched_calls, core::mem::take(&mut cohort.calls));
        cohort.is_overdue = false;
        batching.has_cohort.store(false, Relaxed);
        batching.review(now);
    }
}
