//! A worker, and the loop in which a carrier runs its fibers.

use smallvec::SmallVec;

use super::carrier::Carrier;
use super::queue::{Place, RunQueue};
use super::staff::Job;
use super::{Reactor, Scheduler, park};
use crate::arch;
use crate::arch::float::Environment;
use crate::fiber::{Fiber, Flag, Suspend};
use crate::sync::{
    AcqRel, Acquire, AtomicI32, AtomicRef, AtomicU8, AtomicU64, AtomicUsize, Mutex, MutexGuard, Relaxed,
    Release, SeqCst, bump,
};
use crate::sys::Result;
use crate::sys::clock::{self, Clock, Deadline, MICROSECOND};
use crate::timer::{TimerId, TimerManager};

/// How often a busy worker looks for events and timers.
const POLL_INTERVAL: u64 = 200 * MICROSECOND;
/// A fiber that would wait longer than this is worth waking another worker for.
pub(super) const WORTH_HELP: u64 = 25 * MICROSECOND;

const AWAKE: u8 = 0;
const ASLEEP: u8 = 1;
const UNSTAFFED: u8 = 2;

/// Totals since the start. Only the worker's carrier writes them, except `hand_offs`.
#[derive(Default)]
#[repr(C)]
pub struct Counters {
    pub switches: AtomicU64,
    pub parks: AtomicU64,
    pub steals: AtomicU64,
    pub hand_offs: AtomicU64,
}

#[repr(align(128))]
pub struct Worker {
    queue: Mutex<RunQueue>,
    /// The queue's `runnable`, for those who only need a hint.
    pub backlog: AtomicUsize,
    /// Changed only under the queue's lock.
    pub rest: AtomicU8,
    /// Odd while a fiber runs. Whoever makes it even again has the worker.
    pub turn: AtomicU64,
    pub(super) running: AtomicRef<Fiber>,
    pub carrier_tid: AtomicI32,
    /// In ticks.
    polled_at: AtomicU64,
    timers: Mutex<TimerManager<&'static Fiber>>,
    pub counters: Counters,
    pub(super) scheduler: AtomicRef<Scheduler>,
    pub reactor: &'static dyn Reactor,
    pub index: usize,
}

impl Worker {
    pub(super) fn new(index: usize, reactor: &'static dyn Reactor) -> Self {
        Self {
            queue: Mutex::default(),
            backlog: AtomicUsize::new(0),
            rest: AtomicU8::new(UNSTAFFED),
            turn: AtomicU64::new(0),
            running: AtomicRef::none(),
            carrier_tid: AtomicI32::new(0),
            polled_at: AtomicU64::new(0),
            timers: Mutex::default(),
            counters: Counters::default(),
            scheduler: AtomicRef::none(),
            reactor,
            index,
        }
    }

    pub(super) fn open(&'static self) -> Result<()> {
        self.rest.store(UNSTAFFED, SeqCst);
        self.reactor.open()
    }

    #[inline]
    pub fn scheduler(&self) -> &'static Scheduler {
        self.scheduler.get().expect("a worker is made by its scheduler")
    }

    #[inline]
    pub fn is_idle(&self) -> bool {
        self.rest.load(SeqCst) != AWAKE
    }

    #[inline]
    pub(super) fn has_backlog(&self) -> bool {
        self.backlog.load(Relaxed) != 0
    }

    #[inline]
    pub(super) fn is_poll_due(&self, ticks: u64) -> bool {
        clock::between(self.polled_at.load(Relaxed), ticks) > POLL_INTERVAL
    }

    /// Queues a fiber, and wakes the worker if it sleeps. Any thread may call it.
    #[inline]
    pub(super) fn push(&'static self, fiber: &'static Fiber, place: Place) {
        let mut queue = self.queue.lock();
        queue.push(fiber, place);
        self.unlock_and_rouse(queue);
    }

    /// Queues a fiber from the worker's own loop, which needs no waking.
    #[inline]
    pub(super) fn push_from_loop(&self, fiber: &'static Fiber) {
        let mut queue = self.queue.lock();
        queue.push(fiber, Place::Last);
        self.backlog.store(queue.runnable(), Relaxed);
    }

    /// Makes the worker go round its loop. Any thread may call it.
    pub fn rouse(&'static self) {
        self.unlock_and_rouse(self.queue.lock());
    }

    #[inline]
    fn unlock_and_rouse(&'static self, queue: MutexGuard<RunQueue>) {
        self.backlog.store(queue.runnable(), Relaxed);
        let rest = self.stop_resting(&queue);
        drop(queue);
        match rest {
            ASLEEP => self.reactor.tickle(),
            UNSTAFFED => self.scheduler().employ(Job::Worker(self)),
            _ => {}
        }
    }

    #[inline]
    fn stop_resting(&self, _locked: &RunQueue) -> u8 {
        let rest = self.rest.load(Relaxed);
        if rest != AWAKE {
            self.rest.store(AWAKE, SeqCst);
            self.scheduler().idle.fetch_sub(1, Relaxed);
        }
        rest
    }

    pub(super) fn steal(&self, most: usize) -> SmallVec<[&'static Fiber; 32]> {
        let mut queue = self.queue.lock();
        let stolen = queue.steal(most).collect();
        self.backlog.store(queue.runnable(), Relaxed);
        stolen
    }

    /// Lets the next tied fiber run, after one that ended its run on another carrier.
    pub fn end_tied_run(&'static self) {
        let mut queue = self.queue.lock();
        queue.end_tied_run();
        self.unlock_and_rouse(queue);
    }

    /// Takes the worker from the fiber whose turn this is. False if the turn is over.
    #[inline]
    pub(super) fn end_turn(&self, turn: u64) -> bool {
        self.turn.compare_exchange(turn, turn + 1, AcqRel, Acquire).is_ok()
    }

    /// Gives the worker, which the caller has taken, to another carrier.
    pub(super) fn hand_off(&'static self) {
        bump(&self.counters.hand_offs, 1);
        self.scheduler().employ(Job::Worker(self));
    }

    /// `is_running_here` says that the worker will look at its timers before it next sleeps.
    pub(super) fn add_timer(
        &'static self,
        deadline: Deadline,
        fiber: &'static Fiber,
        is_running_here: impl Fn() -> bool,
    ) -> TimerId {
        let (id, is_first) = self.timers.lock().add(deadline, fiber);
        if is_first && !is_running_here() {
            self.rouse();
        }
        id
    }

    pub(super) fn cancel_timer(&self, id: TimerId) {
        self.timers.lock().cancel(id);
    }

    fn expire_timers(&'static self) {
        self.timers.lock().expire(Clock::now, |fiber| park::wake_from_worker(fiber, self));
        self.polled_at.store(arch::ticks(), Relaxed);
    }

    /// Runs fibers until the worker is taken away or the scheduler stops.
    pub(super) fn work(&'static self, carrier: &'static Carrier) {
        let scheduler = self.scheduler();
        self.carrier_tid.store(carrier.tid(), Relaxed);
        scheduler.monitor.keep_watch();
        let mut float = Environment::read();
        let mut now = arch::ticks();
        let mut busy_since = now;
        let mut yielded = None;
        let mut was_tied = false;
        // Events wait in the kernel until the fibers of the last batch have run, while their data is cached.
        let mut left_in_batch = 0usize;
        loop {
            left_in_batch = left_in_batch.saturating_sub(1).min(self.backlog.load(Relaxed));
            if self.is_poll_due(now) {
                if left_in_batch == 0 {
                    self.reactor.poll(self);
                    left_in_batch = self.backlog.load(Relaxed) + 1;
                }
                self.expire_timers();
                now = self.polled_at.load(Relaxed);
            }
            let Some(fiber) = self.next_fiber(yielded.take(), core::mem::take(&mut was_tied)) else {
                if scheduler.is_stopping.load(SeqCst) {
                    return;
                }
                if !self.steal_work() {
                    self.idle();
                }
                now = arch::ticks();
                busy_since = now;
                left_in_batch = self.backlog.load(Relaxed) + 1;
                continue;
            };
            if scheduler.has_idle_worker()
                && self.has_backlog()
                && clock::between(busy_since, now) + u64::from(fiber.last_run.load(Relaxed)) > WORTH_HELP
                && self.has_work_to_share(fiber)
            {
                scheduler.call_for_help();
                busy_since = now;
            }
            if !self.has_backlog() {
                busy_since = now;
            }

            was_tied = fiber.is(Flag::Tied);
            fiber.set_worker(Some(self));
            bump(&self.counters.switches, 1);
            let is_hog = fiber.is(Flag::Hog) && scheduler.has_room_for_hog();
            if is_hog {
                self.hand_off();
            }
            let (why, has_worker) = carrier.run(fiber, (!is_hog).then_some(self), &mut now, &mut float);
            if !has_worker {
                park::commit(fiber, why, None);
                if was_tied {
                    self.end_tied_run();
                }
                return;
            }
            if why == Suspend::Yield && fiber.worker().is_some_and(|worker| core::ptr::eq(worker, self)) {
                yielded = Some(fiber);
            } else {
                bump(&self.counters.parks, u64::from(why == Suspend::Park));
                park::commit(fiber, why, Some(self));
            }
        }
    }

    /// Whether the backlog is work in itself, and not one partner that `fiber` is about to hand over to.
    fn has_work_to_share(&self, fiber: &Fiber) -> bool {
        self.backlog.load(Relaxed) > 1 || u64::from(fiber.last_run.load(Relaxed)) > WORTH_HELP
    }

    /// Starts a turn, during which the monitor may take the worker.
    #[inline]
    pub(super) fn begin_turn(&self, fiber: &'static Fiber) -> u64 {
        let turn = self.turn.load(Relaxed) + 1;
        self.running.set(Some(fiber));
        self.turn.store(turn, Release);
        turn
    }

    #[inline]
    fn next_fiber(&self, yielded: Option<&'static Fiber>, was_tied: bool) -> Option<&'static Fiber> {
        let mut queue = self.queue.lock();
        if was_tied {
            queue.end_tied_run();
        }
        if let Some(fiber) = yielded {
            queue.push(fiber, Place::Last);
        }
        let fiber = queue.pop();
        self.backlog.store(queue.runnable(), Relaxed);
        if let Some(after_next) = queue.peek(1) {
            after_next.prefetch();
            queue.peek(0).inspect(|next| next.prefetch_stack());
        }
        fiber
    }

    fn steal_work(&'static self) -> bool {
        let workers = self.scheduler().workers();
        let others = workers[self.index + 1..].iter().chain(&workers[..self.index]);
        let mut hauls = others.filter(|other| other.has_backlog()).map(|other| other.steal(usize::MAX));
        let Some(stolen) = hauls.find(|stolen| !stolen.is_empty()) else { return false };
        bump(&self.counters.steals, stolen.len() as u64);
        stolen.into_iter().for_each(|fiber| self.push_from_loop(fiber));
        true
    }

    fn idle(&'static self) {
        let scheduler = self.scheduler();
        let mut queue = self.queue.lock();
        if queue.runnable() != 0 || scheduler.is_stopping.load(SeqCst) {
            return;
        }
        queue.shrink();
        self.rest.store(ASLEEP, SeqCst);
        scheduler.idle.fetch_add(1, Relaxed);
        drop(queue);
        // A timer that is added after this look finds the worker asleep, and rouses it.
        let until = self.timers.lock().next(Clock::now);
        self.reactor.idle(self, until);
        self.stop_resting(&self.queue.lock());
        scheduler.monitor.keep_watch();
        self.expire_timers();
    }
}
