//! The M:N scheduler.
//!
//! A **worker** is a run queue, a poller and timers. A **carrier** is a kernel thread. A carrier
//! runs a worker's fibers until one of them takes too long; then the **monitor** gives the worker to
//! a spare carrier, and the fiber keeps the old one until it next parks.
//!
//! No wake-up is lost, for three reasons:
//! - A fiber is queued by exactly one waker (see `ParkState`).
//! - A worker falls asleep under its queue's lock, so whoever adds a fiber afterwards sees that, and
//!   tickles it (see `Inbox`).
//!   Stealing only spreads the load: a fiber that is not stolen is run by its own worker.
//! - A worker that is awake has an awake monitor, so no fiber can hold up a queue for long (see `Wakeup`).

pub mod batching;
pub mod carrier;
pub mod credentials;
mod inbox;
mod killed;
mod mailbox;
mod monitor;
pub mod net;
mod park;
pub(crate) mod park_state;
pub mod placement;
mod pool;
mod queue;
#[cfg(test)]
mod queue_tests;
mod roster;
mod scheduling;
mod stopwatch;
mod target;
mod turn;
mod wakeup;
mod worker;

use alloc::boxed::Box;

pub use carrier::Carrier;
pub use park::{
    exit, give_worker_away, has_spent_budget, interrupt, park, spend_budget, vacate_carrier, wake, wake_all,
    wake_from_worker, wake_in_turn, yield_now,
};
pub use scheduling::{Lifecycle, Scheduling};
pub use target::{Notify, Target};
pub use worker::{Counters, Worker};

use crate::fiber::{Current, Fiber};
use crate::sync::{AtomicBool, AtomicRef, AtomicU32, AtomicU64, AtomicUsize, ForkChild, Relaxed, SeqCst};
use crate::sys::Result;

/// `crate::io` implements it for `Worker`, and so says what each worker sleeps on.
pub trait HasReactor {
    type Reactor: Reactor;
}

type WorkerReactor = <Worker as HasReactor>::Reactor;

/// What a worker does when it has no fiber to run.
pub trait Reactor: Sync {
    fn open(&'static self) -> Result<()>;

    /// Wakes the fibers whose events have come. Returns at once.
    fn poll(&'static self, worker: &'static Worker);

    /// Sleeps until an event, a `tickle`, or the monotonic time `until`, and wakes fibers as `poll` does.
    fn idle(&'static self, worker: &'static Worker, until: Option<u64>);

    /// Ends an `idle` that is under way or is about to begin. Any thread may call it.
    fn tickle(&self);

    fn close(&'static self, worker: &'static Worker);

    /// Sends what the fiber's burst holds back, and ends the burst.
    fn end_burst(fiber: Current);

    /// Only sends it, for a fiber that is holding up its worker.
    fn push_for(fiber: &Fiber);
}

/// Comes before anything that may keep the fiber from its next send.
#[inline(always)]
fn end_burst(fiber: Current) {
    WorkerReactor::end_burst(fiber);
}

/// Never freed, since a waker may still hold a worker after its last fiber has gone. A stopped
/// scheduler can be started again.
pub struct Scheduler {
    pub(crate) workers: Box<[Worker]>,
    /// How many workers are asleep or have no carrier yet. Only a hint: it lags each change.
    idle: AtomicU32,
    next_worker: AtomicUsize,
    /// The fibers whose worker is one of its own, and the C API's managers. The last to leave stops it.
    members: AtomicUsize,
    is_stopping: AtomicBool,
    pub(crate) is_in_use: AtomicBool,
    /// One carrier should leave its worker for a job that has none. The carrier that does so clears it.
    is_rotation_due: AtomicBool,
    /// The last try to make a kernel thread failed, so the main thread must stay on its own.
    is_at_thread_limit: AtomicBool,
    pool: pool::CarrierPool,
    monitor: monitor::Monitor,
    /// The `digest_of_settings` that its kernel threads started with.
    pub settings: AtomicU64,
    /// The one made before it.
    pub older: Option<&'static Scheduler>,
}

/// Heads the list of all schedulers.
pub static NEWEST: AtomicRef<Scheduler> = AtomicRef::none();

impl Scheduler {
    /// The caller keeps others from making or starting a scheduler meanwhile.
    pub fn new(reactors: impl IntoIterator<Item = WorkerReactor>) -> &'static Self {
        let workers = reactors.into_iter().enumerate().map(|(index, reactor)| Worker::new(index, reactor));
        let scheduler = &*Box::leak(Box::new(Self {
            workers: workers.collect(),
            idle: AtomicU32::new(0),
            next_worker: AtomicUsize::new(0),
            members: AtomicUsize::new(0),
            is_stopping: AtomicBool::new(false),
            is_in_use: AtomicBool::new(false),
            is_rotation_due: AtomicBool::new(false),
            is_at_thread_limit: AtomicBool::new(false),
            pool: pool::CarrierPool::default(),
            monitor: monitor::Monitor::default(),
            settings: AtomicU64::new(0),
            older: NEWEST.get(),
        }));
        for worker in &scheduler.workers {
            worker.scheduler.set(Some(scheduler));
        }
        NEWEST.set(Some(scheduler));
        scheduler
    }

    pub fn all() -> impl Iterator<Item = &'static Self> {
        core::iter::successors(NEWEST.get(), |scheduler| scheduler.older)
    }

    pub fn is_in_use(&self) -> bool {
        self.is_in_use.load(SeqCst)
    }

    pub fn workers(&self) -> &[Worker] {
        &self.workers
    }

    /// Starts the monitor and two carriers, which inherit the caller's rights. The caller becomes a member.
    pub fn start(&'static self, parent: &Carrier, cpus: usize) -> Result<()> {
        self.is_in_use.store(true, SeqCst);
        self.is_stopping.store(false, SeqCst);
        self.members.store(1, Relaxed);
        self.idle.store(self.workers.len() as u32, Relaxed);
        self.settings.store(crate::sys::cpus::digest_of_settings(parent.tid()), Relaxed);
        self.monitor.set_cpus(cpus.min(self.workers.len()));
        // A late waker may have left a job behind when it last stopped.
        self.drain_pool();
        let opened = self.workers.iter().try_for_each(Worker::open);
        opened.and_then(|()| monitor::start(self, parent)).inspect_err(|_| self.close())?;
        // One carrier for the first worker, and a spare.
        self.add_carrier(parent).and_then(|()| self.add_carrier(parent)).inspect_err(|_| self.leave())?;
        // The first worker watches for the process's signals, so it must run even with no fiber.
        self.workers[0].wake();
        Ok(())
    }

    /// Opens the one worker of a scheduler that runs no fibers. Some thread must then call `poll_until_stopped`.
    pub fn start_polling(&'static self) -> Result<()> {
        self.is_in_use.store(true, SeqCst);
        self.is_stopping.store(false, SeqCst);
        self.members.store(1, Relaxed);
        self.workers[0].open_awake().inspect_err(|_| self.close())
    }

    /// Whether it was started by `start_polling`.
    pub fn only_polls(&self) -> bool {
        self.monitor.tid() == 0
    }

    /// Fires events and timers until the last member has left and has woken the worker.
    pub fn poll_until_stopped(&'static self) {
        while !self.is_stopping.load(SeqCst) {
            self.workers[0].idle();
        }
        self.close();
    }

    fn close(&'static self) {
        for worker in &self.workers {
            worker.reactor.close(worker);
        }
        self.is_in_use.store(false, SeqCst);
    }

    #[inline]
    pub fn join(&self) {
        self.members.fetch_add(1, Relaxed);
    }

    #[inline]
    pub fn leave(&self) {
        if self.members.fetch_sub(1, SeqCst) == 1 {
            self.is_stopping.store(true, SeqCst);
            self.monitor.wakeup.wake();
        }
    }

    /// A fiber may have been bound to the monitor's kernel thread, when the system had no other.
    #[inline]
    pub fn has_monitor(&self) -> bool {
        !self.monitor.is_lost.load(Relaxed)
    }

    /// Starts another monitor from `parent`, the caller, who is a member.
    #[cold]
    pub fn replace_monitor(&'static self, parent: &Carrier) -> Result<()> {
        if self.monitor.is_lost.swap(false, SeqCst) { monitor::start(self, parent) } else { Ok(()) }
    }

    /// Makes each scheduler's first worker look for the process's signals. Safe in a signal handler.
    pub fn tickle_first_workers() {
        for scheduler in Self::all() {
            scheduler.workers[0].reactor.tickle();
        }
    }

    /// Ends each worker's present or next wait in its poller.
    pub fn tickle_workers(&self) {
        for worker in &self.workers {
            worker.reactor.tickle();
        }
    }

    pub fn wake_monitor(&self) {
        self.monitor.wakeup.wake_if_idle();
    }

    /// A kernel thread that has the settings of every worker.
    pub fn representative(&self) -> i32 {
        self.monitor.tid()
    }

    /// The worker for a fiber that has none yet.
    pub fn pick_worker(&'static self) -> &'static Worker {
        &self.workers[self.next_worker.fetch_add(1, Relaxed) % self.workers.len()]
    }

    /// Whether the carrier should leave its worker, so that a job with no carrier gets its turn.
    #[inline]
    fn must_rotate(&self, carrier: &Carrier) -> bool {
        carrier.is_monitor()
            || (self.is_rotation_due.load(Relaxed) && self.is_rotation_due.swap(false, Relaxed))
    }

    #[inline]
    fn has_idle_worker(&self) -> bool {
        self.idle.load(Relaxed) != 0
    }

    fn idle_worker(&'static self) -> Option<&'static Worker> {
        self.has_idle_worker().then(|| self.workers.iter().find(|worker| worker.is_idle()))?
    }

    /// Wakes one idle worker, which then steals.
    #[cold]
    fn wake_idle_worker(&'static self) {
        if let Some(worker) = self.idle_worker() {
            worker.wake();
        }
    }
}

/// Forgets every scheduler, which have no kernel threads in the child of a `fork`.
pub fn forget_all(_: &ForkChild) {
    NEWEST.set(None);
}

pub fn after_fork(child: &ForkChild, survivor: Current) {
    forget_all(child);
    survivor.carrier().after_fork(child);
    survivor.scheduling.is_cpu_bound.store(false, Relaxed);
    placement::start_as_main(survivor);
}
