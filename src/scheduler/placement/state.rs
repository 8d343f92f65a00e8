//! Where a fiber runs, and why. Only the transitions in this folder change it.

use core::mem::offset_of;

use bitflags::bitflags;

use crate::fiber::Fiber;
use crate::scheduler::Worker;
use crate::sync::{AtomicRef, AtomicU8, AtomicU32, Relaxed, SeqCst};
use crate::sys::Sysno;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Placement {
    /// On any worker of its scheduler.
    Shared = 0,
    /// On one worker, and never at the same time as another fiber that is tied to it.
    Tied = TIED,
    /// The main thread, on any worker, while its own kernel thread waits.
    Roaming = ROAMING,
    RoamingTied = ROAMING | TIED,
    /// On a kernel thread of its own.
    Bound = BOUND,
}

const TIED: u8 = 1;
const ROAMING: u8 = 2;
const BOUND: u8 = 4;

bitflags! {
    /// Why a fiber has a kernel thread of its own.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Reasons: u8 {
        /// A call left state of the fiber's in that kernel thread, for good.
        const PINNED = 1;
        /// The hooking rules or the program asked for it.
        const UNHOOKED = 1 << 1;
        /// A child process belongs to the kernel thread that made it.
        const HAS_CHILDREN = 1 << 2;
        /// It would gain nothing from a worker, and would pay for a second epoll set round its own.
        const EVENT_LOOP = 1 << 3;
        /// Its id is the process's.
        const MAIN = 1 << 4;
        /// It has left the scheduler that its kernel thread came from, and so can never give that back.
        const DIVERGED = 1 << 5;
        /// It holds or waits for a robust lock, in which its kernel thread's id stands.
        const ROBUST_LOCK = 1 << 6;
    }
}

#[derive(Default)]
#[repr(C)]
pub struct State {
    worker: AtomicRef<Worker>,
    placement: AtomicU8,
    reasons: AtomicU8,
    /// How often it has waited in `epoll_wait`, modulo 256.
    pub(super) event_waits: AtomicU8,
    /// How many threads it has made since it left its scheduler.
    pub(super) threads_made_alone: AtomicU8,
    /// The number of the system call that pinned it, plus one, or 0.
    pinned_by: AtomicU32,
}

impl State {
    pub(crate) const PLACEMENT: usize = offset_of!(Self, placement);
    pub(crate) const REASONS: usize = offset_of!(Self, reasons);
    pub(crate) const PINNED_BY: usize = offset_of!(Self, pinned_by);

    #[inline]
    pub(in crate::scheduler) fn reset(&self) {
        let Self { worker, placement, reasons, event_waits, threads_made_alone, pinned_by } = self;
        worker.set(None);
        for byte in [placement, reasons, event_waits, threads_made_alone] {
            byte.store(0, Relaxed);
        }
        pinned_by.store(0, Relaxed);
    }

    #[inline]
    pub fn worker(&self) -> Option<&'static Worker> {
        self.worker.get()
    }

    /// Notes that another worker of the same scheduler is about to run the fiber.
    #[inline]
    pub(in crate::scheduler) fn run_on(&self, worker: &'static Worker) {
        debug_assert!(self.worker().is_some_and(|last| core::ptr::eq(last.scheduler(), worker.scheduler())));
        debug_assert!(self.placement.load(Relaxed) & BOUND == 0, "a bound fiber is in no run queue");
        self.worker.set(Some(worker));
    }

    /// Returns the worker that it had. The caller sees to the schedulers' counts of members.
    #[inline]
    pub(super) fn replace_worker(&self, worker: Option<&'static Worker>) -> Option<&'static Worker> {
        let old = self.worker();
        self.worker.set(worker);
        old
    }

    /// Keeps the first call that it is given.
    pub(super) fn note_pinning_call(&self, call: Sysno) {
        let _ = self.pinned_by.compare_exchange(0, call.id() as u32 + 1, Relaxed, Relaxed);
    }
}

impl Fiber {
    #[inline]
    pub(super) fn placement_state(&self) -> &State {
        &self.scheduling.placement
    }

    #[inline]
    fn placement_bits(&self) -> u8 {
        self.placement_state().placement.load(Relaxed)
    }

    pub fn placement(&self) -> Placement {
        use Placement::*;
        let bits = self.placement_bits();
        [Tied, Roaming, RoamingTied, Bound].into_iter().find(|&known| known as u8 == bits).unwrap_or(Shared)
    }

    #[inline]
    pub fn is_bound(&self) -> bool {
        self.placement_bits() & BOUND != 0
    }

    #[inline]
    pub fn is_tied(&self) -> bool {
        self.placement_bits() & TIED != 0
    }

    #[inline]
    pub fn is_roaming(&self) -> bool {
        self.placement_bits() & ROAMING != 0
    }

    /// Whether it is bound or roaming, and so has a real thread id that other processes can use.
    #[inline]
    pub fn has_kernel_thread(&self) -> bool {
        self.placement_bits() & (BOUND | ROAMING) != 0
    }

    #[inline]
    pub fn reasons(&self) -> Reasons {
        Reasons::from_bits_retain(self.placement_state().reasons.load(Relaxed))
    }

    #[inline]
    pub fn is_main(&self) -> bool {
        self.reasons().contains(Reasons::MAIN)
    }

    /// Whether it may not run on a worker. The main thread keeps its kernel thread while it roams,
    /// which is enough for the reasons that do not concern where its code runs.
    #[inline]
    pub fn must_stay_bound(&self) -> bool {
        let binding = if self.is_main() { Reasons::PINNED | Reasons::UNHOOKED } else { Reasons::all() };
        self.reasons().intersects(binding)
    }

    #[inline]
    pub(super) fn set_reasons(&self, reasons: Reasons) {
        self.placement_state().reasons.store(reasons.bits(), Relaxed);
    }

    /// The only change of placement that there is.
    #[track_caller]
    pub(super) fn change_placement(&self, from: &[Placement], to: Placement) {
        assert!(
            from.contains(&self.placement()),
            "a fiber that is {:?} cannot become {to:?}",
            self.placement()
        );
        assert!(to == Placement::Bound || !self.must_stay_bound(), "bound for {:?}", self.reasons());
        assert!(
            to == Placement::Bound || self.is_main() == (to as u8 & ROAMING != 0),
            "only the main thread roams"
        );
        self.placement_state().placement.store(to as u8, SeqCst);
    }
}

#[cfg(test)]
impl Fiber {
    /// Ties a fiber that has no worker.
    pub(in crate::scheduler) fn tie_for_test(&self) {
        self.change_placement(&[Placement::Shared], Placement::Tied);
    }
}
