//! The scheduler's part of a fiber.

use core::mem::offset_of;

use super::batching::Member;
use super::park_state::ParkState;
use super::{Carrier, Scheduler, Worker, placement};
use crate::fiber::{Current, Fiber, Part, part};
use crate::sync::{AtomicBool, AtomicRef, AtomicU32, Relaxed};
use crate::sys::table::Zeroable;

#[derive(Default)]
#[repr(C)]
pub struct Scheduling {
    pub(super) park: ParkState,
    /// The nanoseconds that its last run lasted, which predict the next.
    last_run: AtomicU32,
    /// The kernel thread that it is on, or was on last.
    pub(super) carrier: AtomicRef<Carrier>,
    pub(super) placement: placement::State,
    /// It computed for too long in its last run, so the next one starts without a worker.
    pub(super) is_cpu_bound: AtomicBool,
    pub(super) member: Member,
    burst: AtomicU32,
}

// SAFETY: atomics, for which zeros are a shared fiber that is running and has no worker.
unsafe impl Zeroable for Scheduling {}

impl Part for part::Scheduling {
    type State = Scheduling;

    /// The park word stays: all that a late wake can cause is a spurious return from `park`.
    #[inline]
    fn reset(Scheduling { park: _, last_run, carrier, placement, is_cpu_bound, member, burst }: &Scheduling) {
        // Until it has run, it is taken to run long, so that what it wakes is not kept waiting.
        last_run.store(u32::MAX, Relaxed);
        carrier.set(None);
        placement.reset();
        is_cpu_bound.store(false, Relaxed);
        member.reset();
        burst.store(0, Relaxed);
    }
}

impl Scheduling {
    pub(crate) const PARK: usize = offset_of!(Self, park);
    pub(crate) const PLACEMENT: usize = offset_of!(Self, placement);
}

impl Fiber {
    /// The worker that it last ran on. Its scheduler is the one that new threads join.
    #[inline]
    pub fn worker(&self) -> Option<&'static Worker> {
        self.scheduling.placement.worker()
    }

    /// The kernel thread that it is on, or was on last.
    pub fn last_carrier(&self) -> Option<&'static Carrier> {
        self.scheduling.carrier.get()
    }

    pub fn is_member_of(&self, scheduler: &Scheduler) -> bool {
        self.worker().is_some_and(|worker| core::ptr::eq(worker.scheduler(), scheduler))
    }

    /// Belongs to the reactor. It is not 0 while the fiber is in a burst of sends, which must end before any wait.
    #[inline]
    pub fn burst(&self) -> &AtomicU32 {
        &self.scheduling.burst
    }

    pub fn is_parked(&self) -> bool {
        self.scheduling.park.is_parked()
    }

    #[inline]
    pub(super) fn last_run(&self) -> u64 {
        self.scheduling.last_run.load(Relaxed).into()
    }

    #[inline]
    pub(super) fn set_last_run(&self, nanoseconds: u64) {
        self.scheduling.last_run.store(nanoseconds.min(u32::MAX.into()) as u32, Relaxed);
    }
}

impl Current {
    /// The kernel thread under it. It may be another one after a park.
    #[inline]
    pub fn carrier(self) -> &'static Carrier {
        self.scheduling.carrier.get().expect("a running fiber has a carrier")
    }

    /// The worker whose other fibers it is holding up, if any. The monitor may take that at any time.
    #[inline]
    pub fn held_worker(self) -> Option<&'static Worker> {
        self.scheduling.carrier.get()?.worker()
    }
}

/// What the layer above does when a fiber's life changes. `crate::thread` implements it for `Fiber`.
pub trait Lifecycle {
    /// `here` is the worker from whose loop the call comes, if any.
    ///
    /// # Safety
    /// The fiber has left its stack for good.
    unsafe fn exited(fiber: &'static Fiber, here: Option<&'static Worker>);

    /// # Safety
    /// Its kernel thread was killed in the middle of a system call.
    unsafe fn killed(fiber: &'static Fiber);

    /// From now on no monitor would notice if its kernel thread were killed.
    fn left_scheduler(fiber: Current);

    /// Takes away the reasons for being bound that have ended. It must not suspend the fiber.
    fn reconsider(fiber: Current);
}
