//! A worker, and the loop in which a carrier runs its fibers.

use smallvec::SmallVec;

use super::batching::Batching;
use super::carrier::Carrier;
use super::inbox::{ASLEEP, AWAKE, Inbox};
use super::pool::Job;
use super::queue::{Position, RunQueue};
use super::stopwatch::Stopwatch;
use super::turn::Turn;
use super::{Reactor, Scheduler, Target, WorkerReactor, park};
use crate::arch::state::ThreadState;
use crate::fiber::{Fiber, Suspend};
use crate::sync::{AtomicI32, AtomicRef, AtomicU64, Mutex, Relaxed, SeqCst, bump};
use crate::sys::Result;
use crate::sys::clock::{self, Clock, Deadline, MICROSECOND};
use crate::timer::{TimerId, TimerManager};

/// How often a busy worker looks for events and timers.
const POLL_INTERVAL: u64 = 200 * MICROSECOND;
/// A fiber that would wait longer than this is worth waking another worker for.
pub(super) const WORTH_HELP: u64 = 25 * MICROSECOND;

/// Totals since the start. Only the worker's carrier writes them, except `hand_offs` and now and then a cork's.
#[derive(Default)]
#[repr(C)]
pub struct Counters {
    pub switches: AtomicU64,
    pub parks: AtomicU64,
    pub steals: AtomicU64,
    pub hand_offs: AtomicU64,
    pub batches: AtomicU64,
    pub batched_calls: AtomicU64,
    pub corks_right: AtomicU64,
    pub corks_wrong: AtomicU64,
}

#[repr(align(128))]
pub struct Worker {
    pub inbox: Inbox,
    pub turn: Turn,
    pub(super) running: AtomicRef<Fiber>,
    pub carrier_tid: AtomicI32,
    /// The ticks at its last look for events and timers.
    polled_at: AtomicU64,
    timers: Mutex<TimerManager<Target>>,
    pub counters: Counters,
    pub(super) batching: Batching,
    pub(super) scheduler: AtomicRef<Scheduler>,
    pub reactor: WorkerReactor,
    pub index: usize,
}

impl Worker {
    pub(super) fn new(index: usize, reactor: WorkerReactor) -> Self {
        Self {
            inbox: Inbox::default(),
            turn: Turn::default(),
            running: AtomicRef::none(),
            carrier_tid: AtomicI32::new(0),
            polled_at: AtomicU64::new(0),
            timers: Mutex::default(),
            counters: Counters::default(),
            batching: Batching::default(),
            scheduler: AtomicRef::none(),
            reactor,
            index,
        }
    }

    pub(super) fn open(&'static self) -> Result<()> {
        self.inbox.reopen();
        self.reactor.open()
    }

    pub(super) fn open_awake(&'static self) -> Result<()> {
        self.inbox.edit_and_mark_awake(|_| ());
        self.reactor.open()
    }

    #[inline]
    pub fn scheduler(&self) -> &'static Scheduler {
        self.scheduler.get().expect("a worker is made by its scheduler")
    }

    #[inline]
    pub fn is_idle(&self) -> bool {
        self.inbox.is_idle()
    }

    #[inline]
    pub fn has_backlog(&self) -> bool {
        self.inbox.backlog() != 0
    }

    #[inline]
    pub(super) fn is_poll_due(&self, ticks: u64) -> bool {
        clock::between(self.polled_at.load(Relaxed), ticks) > POLL_INTERVAL
    }

    /// Queues a fiber, and wakes the worker if it sleeps. Any thread may call it.
    #[inline(always)]
    pub(super) fn push(&'static self, fiber: &'static Fiber, position: Position) {
        self.edit_and_wake(|queue| queue.push(fiber, position));
    }

    /// Queues a fiber from the worker's own loop, which needs no waking.
    #[inline]
    pub(super) fn push_from_loop(&self, fiber: &'static Fiber) {
        self.inbox.edit(|queue| queue.push(fiber, Position::Last));
    }

    /// Makes the worker go round its loop. Any thread may call it.
    pub fn wake(&'static self) {
        self.edit_and_wake(|_| ());
    }

    #[inline(always)]
    fn edit_and_wake(&'static self, change: impl FnOnce(&mut RunQueue)) {
        match self.mark_awake(change) {
            AWAKE => {}
            ASLEEP => self.reactor.tickle(),
            _ => self.scheduler().submit(Job::Worker(self)),
        }
    }

    #[inline(always)]
    fn mark_awake(&self, change: impl FnOnce(&mut RunQueue)) -> u8 {
        let status = self.inbox.edit_and_mark_awake(change);
        if status != AWAKE {
            self.scheduler().idle.fetch_sub(1, Relaxed);
        }
        status
    }

    pub(super) fn steal(&self, most: usize) -> SmallVec<[&'static Fiber; 32]> {
        self.inbox.edit(|queue| queue.steal(most).collect())
    }

    /// Lets the next tied fiber run, after one that ended its run on another carrier.
    pub fn end_tied_run(&'static self) {
        self.edit_and_wake(RunQueue::end_tied_run);
    }

    /// Gives the worker, which the caller has taken, to another carrier.
    pub(super) fn hand_off(&'static self) {
        bump(&self.counters.hand_offs, 1);
        self.scheduler().submit(Job::Worker(self));
    }

    /// `is_running_here` says that the worker will look at its timers before it next sleeps.
    pub fn add_timer(
        &'static self,
        deadline: Deadline,
        target: Target,
        is_running_here: impl Fn() -> bool,
    ) -> TimerId {
        let (id, is_first) = self.timers.lock().add(deadline, target);
        if is_first && !is_running_here() {
            self.wake();
        }
        id
    }

    /// The monotonic time at which its first timer expires.
    pub fn next_timer(&self) -> Option<u64> {
        self.timers.lock().next(Clock::now)
    }

    pub fn cancel_timer(&self, id: TimerId) {
        self.timers.lock().cancel(id);
    }

    fn expire_timers(&'static self) {
        // A call may add a timer, so it is made without the lock.
        let mut calls = SmallVec::<[Target; 4]>::new();
        self.timers.lock().expire(Clock::now, |target| match target {
            Target::Fiber(_) => target.wake_from_worker(self),
            Target::Call(..) => calls.push(target),
        });
        for target in calls {
            target.wake_from_worker(self);
        }
        self.polled_at.store(clock::ticks(), Relaxed);
    }

    /// Runs fibers until the worker is taken away or the scheduler stops.
    #[inline(never)]
    pub(super) fn work(&'static self, carrier: &'static Carrier) {
        let scheduler = self.scheduler();
        self.carrier_tid.store(carrier.tid(), Relaxed);
        scheduler.monitor.wakeup.wake_if_idle();
        let mut state = ThreadState::read();
        let mut stopwatch = Stopwatch::start();
        let mut busy_since = stopwatch.now;
        let first_turn = self.turn.current();
        // The fiber that was taken from the queue as the last turn ended. There is none if a poll is due.
        let mut next = None;
        // Events wait in the kernel until as many fibers have run as the last poll woke, while their data is cached.
        let mut runs_before_poll = 0usize;
        loop {
            runs_before_poll = runs_before_poll.min(self.inbox.backlog() + usize::from(next.is_some()));
            if next.is_none() && self.is_poll_due(stopwatch.now) {
                if !self.batching.has_cohort() {
                    self.batching.review(stopwatch.now);
                }
                if runs_before_poll == 0 {
                    let queued = self.inbox.backlog();
                    self.reactor.poll(self);
                    runs_before_poll = self.inbox.backlog().saturating_sub(queued);
                }
                self.expire_timers();
                stopwatch = Stopwatch::start();
                if self.turn.current() != first_turn && scheduler.must_rotate(carrier) {
                    return self.hand_off();
                }
            }
            let Some(fiber) = next.take().or_else(|| self.inbox.edit(|queue| self.pop(queue, stopwatch.now)))
            else {
                if scheduler.is_stopping.load(SeqCst) {
                    return;
                }
                if scheduler.must_rotate(carrier) {
                    return self.hand_off();
                } else if !self.steal_work() {
                    self.idle();
                }
                let idle_since = core::mem::replace(&mut stopwatch, Stopwatch::start()).now;
                self.batching.note_idle(clock::between(idle_since, stopwatch.now));
                busy_since = stopwatch.now;
                runs_before_poll = self.inbox.backlog();
                continue;
            };
            let now = stopwatch.now;
            if scheduler.has_idle_worker()
                && self.has_backlog()
                && clock::between(busy_since, now) + fiber.last_run() > WORTH_HELP
                && self.has_work_to_share(fiber)
            {
                scheduler.wake_idle_worker();
                busy_since = now;
            }
            if !self.has_backlog() {
                busy_since = now;
            }

            if self.batching.has_cohort() {
                stopwatch.time_next();
            }
            let was_tied = fiber.is_tied();
            fiber.scheduling.placement.run_on(self);
            bump(&self.counters.switches, 1);
            let is_cpu_bound =
                fiber.scheduling.is_cpu_bound.load(Relaxed) && scheduler.has_room_for_cpu_bound();
            if is_cpu_bound {
                self.hand_off();
            }
            let why = carrier.run(fiber, (!is_cpu_bound).then_some(self), &mut stopwatch, &mut state);
            let gave_way = if let Suspend::GiveWay(stage) = why { Some(stage) } else { None };
            let yielded =
                why == Suspend::Yield && fiber.worker().is_some_and(|worker| core::ptr::eq(worker, self));
            runs_before_poll = runs_before_poll.saturating_sub(usize::from(gave_way.is_none()));
            let has_worker = !is_cpu_bound
                && self.inbox.edit(|queue| {
                    let has_worker = self.turn.end(carrier.last_turn(), queue);
                    if has_worker {
                        queue.take_back(yielded.then_some(fiber), was_tied);
                        if let Some(stage) = gave_way {
                            self.enrol(queue, fiber, stage, stopwatch.now);
                        }
                        next = if self.is_poll_due(stopwatch.now) {
                            None
                        } else {
                            self.pop(queue, stopwatch.now)
                        };
                    }
                    has_worker
                });
            if !has_worker {
                park::commit(fiber, why, None);
                if !carrier.take_ended_tied_run() && was_tied {
                    self.end_tied_run();
                }
                return;
            }
            if !yielded && gave_way.is_none() {
                bump(&self.counters.parks, u64::from(why == Suspend::Park));
                park::commit(fiber, why, Some(self));
            }
        }
    }

    /// Whether another worker could help. It could not with one queued fiber that `fiber` will soon make way for.
    fn has_work_to_share(&self, fiber: &Fiber) -> bool {
        self.inbox.backlog() > 1 || fiber.last_run() > WORTH_HELP
    }

    /// Starts a turn, during which the monitor may take the worker.
    #[inline]
    pub(super) fn begin_turn(&self, fiber: &'static Fiber) -> u64 {
        self.running.set(Some(fiber));
        self.turn.begin()
    }

    /// Takes the worker from the fiber whose turn this is. False if the turn is over.
    pub(super) fn retake(&self, turn: u64) -> bool {
        self.inbox.edit(|queue| self.turn.end(turn, queue))
    }

    #[inline(always)]
    fn pop(&self, queue: &mut RunQueue, now: u64) -> Option<&'static Fiber> {
        let fiber = if self.batching.has_cohort() { self.pop_in_cohort(queue, now) } else { queue.pop() };
        if let (Some(after_next), Some(next)) = (queue.peek(1), queue.peek(0)) {
            after_next.prefetch();
            next.prefetch_stack();
        }
        fiber
    }

    fn steal_work(&'static self) -> bool {
        let workers = self.scheduler().workers();
        let others = workers[self.index + 1..].iter().chain(&workers[..self.index]);
        let mut attempts = others.filter(|other| other.has_backlog()).map(|other| other.steal(usize::MAX));
        let Some(stolen) = attempts.find(|stolen| !stolen.is_empty()) else { return false };
        bump(&self.counters.steals, stolen.len() as u64);
        for fiber in stolen {
            self.push_from_loop(fiber);
        }
        true
    }

    pub(super) fn idle(&'static self) {
        let scheduler = self.scheduler();
        if scheduler.is_stopping.load(SeqCst) || !self.inbox.try_sleep() {
            return;
        }
        scheduler.idle.fetch_add(1, Relaxed);
        // A timer that is added after this look finds the worker asleep, and wakes it.
        let until = self.next_timer();
        self.reactor.idle(self, until);
        self.mark_awake(|_| ());
        scheduler.monitor.wakeup.wake_if_idle();
        self.expire_timers();
    }
}
