//! The monitor takes a worker away from a fiber that computes, spins, or blocks where the gate cannot
//! see. The kernel then preempts that fiber as it would any thread. The monitor also makes the
//! spare carriers, and sleeps for as long as every worker does.

use alloc::vec::Vec;
use core::mem::replace;

use super::carrier::{Carrier, Role};
use super::pool::Job;
use super::wakeup::Wakeup;
use super::{Reactor, Scheduler, Worker, WorkerReactor, killed, park, placement};
use crate::fiber::{Attention, Fiber, registry, stacks};
use crate::log;
use crate::sync::{AtomicBool, AtomicI32, AtomicU32, Relaxed, SeqCst, fence};
use crate::sys::clock::{self, Clock, MICROSECOND, MILLISECOND, SECOND};
use crate::sys::{self, Result, heap};

/// How long a fiber may hold up its worker.
pub const SLICE: u64 = 500 * MICROSECOND;
/// The time between looks: while a worker is under suspicion, soon after a hand-off, a batch or a cork, and otherwise.
const SUSPECT_INTERVAL: u64 = 150 * MICROSECOND;
const ALERT_INTERVAL: u64 = MILLISECOND;
const CALM_INTERVAL: u64 = 4 * MILLISECOND;
const CALM_AFTER: u64 = SECOND;
/// Shorter, since a worker that does without cohorts still tries them twice a second.
const CALM_AFTER_BATCH: u64 = 50 * MILLISECOND;
/// How long a carrier that is not running may be thought to be only waiting for a CPU.
const PATIENCE: u64 = 10 * MILLISECOND;
const IDLE_AFTER: u64 = 10 * MILLISECOND;
/// How long after its death is reported a kernel thread may still exist.
const DYING: u64 = SECOND;
/// Free stacks that go unused for this long are given back.
const TRIM_INTERVAL: u64 = SECOND / 2;
const MOST_LOAD: u64 = 8;
const MOST_RUN_APART: usize = 64;

#[derive(Default)]
pub struct Monitor {
    pub wakeup: Wakeup,
    tid: AtomicI32,
    cpus: AtomicU32,
    pub is_lost: AtomicBool,
}

impl Monitor {
    pub fn tid(&self) -> i32 {
        self.tid.load(Relaxed)
    }

    pub fn set_cpus(&self, cpus: usize) {
        self.cpus.store(cpus as u32, Relaxed);
    }
}

pub fn start(scheduler: &'static Scheduler, parent: &Carrier) -> Result<()> {
    let monitor = &scheduler.monitor;
    monitor.is_lost.store(false, SeqCst);
    let started =
        parent.spawn(Role::Monitor(scheduler)).inspect_err(|_| monitor.is_lost.store(true, SeqCst))?;
    monitor.tid.store(started.tid(), Relaxed);
    Ok(())
}

/// Called by a fiber that is being bound to the monitor's kernel thread. Other fibers would be left with
/// nobody to run them, and the shortage may be brief, so it tries for a while to start another monitor.
#[cold]
pub(super) fn replace_for_others(scheduler: &'static Scheduler, carrier: &Carrier) {
    scheduler.monitor.is_lost.store(true, SeqCst);
    const LONGEST_SHORTAGE: u64 = SECOND;
    let needs_it = |fiber: &Fiber| {
        fiber.is_member_of(scheduler) && !fiber.is_bound() && fiber.running_on() != Some(carrier.tid())
    };
    if registry::with_all(|mut fibers| Iterator::any(&mut fibers, needs_it)) {
        sys::await_briefly(LONGEST_SHORTAGE, || scheduler.replace_monitor(carrier).is_ok());
    }
}

/// Nanoseconds of real time, and of CPU time used by one carrier and by the process.
#[derive(Clone, Copy)]
struct Sample {
    wall: u64,
    carrier: u64,
    process: u64,
}

#[derive(Debug, PartialEq, Eq)]
enum Verdict {
    Computing,
    Blocked,
    /// It may only be waiting for a CPU, which another carrier would wait for too.
    Undecided,
}

/// `computing` counts the fibers that already compute without a worker. The more there are, the longer one more
/// may run, or work that takes just over a slice would end up with a kernel thread for each fiber.
fn judge(first: Sample, last: Sample, cpus: u64, computing: u64) -> Verdict {
    let load = (computing / cpus).min(MOST_LOAD);
    let wall = last.wall - first.wall;
    let own = last.carrier.saturating_sub(first.carrier);
    let has_free_cpu = 2 * last.process.saturating_sub(first.process) < wall * (2 * cpus - 1);
    if own >= SLICE / 4 + load * SLICE {
        Verdict::Computing
    } else if wall >= PATIENCE * (1 + load) || (wall >= SUSPECT_INTERVAL && own == 0 && has_free_cpu) {
        Verdict::Blocked
    } else {
        Verdict::Undecided
    }
}

/// The fibers that the monitor took off the workers, and that have not yet come back.
#[derive(Default)]
struct Retaken {
    /// Each with the start of its run, and whether it was computing.
    fibers: Vec<(&'static Fiber, u64, bool)>,
    last_return: u64,
}

impl Retaken {
    fn add(&mut self, fiber: &'static Fiber, is_computing: bool) {
        self.fibers.push((fiber, fiber.cpu.switched_at(), is_computing));
    }

    /// Forgets those that are back, and counts the rest that compute.
    fn computing(&mut self, now: u64) -> u64 {
        let before = self.fibers.len();
        self.fibers.retain(|(fiber, start, _)| fiber.cpu.switched_at() == *start);
        if self.fibers.len() < before {
            self.last_return = now;
        }
        self.fibers.iter().filter(|(_, _, is_computing)| *is_computing).count() as u64
    }
}

/// What the monitor remembers about one worker.
#[derive(Clone, Default)]
struct Record {
    turn: u64,
    suspected: Option<Sample>,
    last_taken: Option<u64>,
    /// How many queued fibers got a carrier each at the last hand-off.
    run_apart: usize,
    /// The worker's batches and corks so far.
    batches: u64,
    corks: u64,
}

fn running(worker: &Worker, turn: u64) -> Option<&'static Fiber> {
    worker.running.get().filter(|_| turn % 2 == 1)
}

/// Does for a fiber what the kernel's tick does for a thread: if it is in a call, so it was since the last look.
fn sample_system_time(worker: &Worker, turn: u64, since_last_look: u64) {
    if let Some(fiber) = running(worker, turn).filter(|fiber| fiber.is_in_runtime()) {
        fiber.usage.add_system_time(since_last_look.min(PATIENCE));
    }
}

impl Record {
    /// For how long the monitor should now look often. What a worker has put off must not wait behind a stall.
    fn alert_time(&mut self, Worker { counters, .. }: &Worker, turn: u64) -> u64 {
        let corks = counters.corks_right.load(Relaxed) + counters.corks_wrong.load(Relaxed);
        let batches = counters.batches.load(Relaxed);
        let (has_corked, has_batched) =
            (replace(&mut self.corks, corks) != corks, replace(&mut self.batches, batches) != batches);
        if has_corked || self.last_taken == Some(turn) {
            CALM_AFTER
        } else if has_batched {
            CALM_AFTER_BATCH
        } else {
            0
        }
    }

    /// Returns whether the worker may be stuck, and so needs another look soon.
    fn inspect(&mut self, worker: &'static Worker, turn: u64, retaken: &mut Retaken) -> bool {
        if replace(&mut self.turn, turn) != turn {
            self.suspected = None;
        }
        let Some(fiber) = running(worker, turn) else { return false };
        let held_for = clock::since(fiber.cpu.switched_at());
        let was_just_stuck = self.last_taken.is_some_and(|taken| turn == taken + 2);
        if held_for > SUSPECT_INTERVAL {
            WorkerReactor::push_for(fiber);
        }
        if held_for < SLICE {
            return was_just_stuck;
        }
        let sample = Sample {
            wall: Clock::Monotonic.now(),
            carrier: clock::cpu_time(Some(worker.carrier_tid.load(Relaxed))).unwrap_or(0),
            process: clock::cpu_time(None).unwrap_or(0),
        };
        let scheduler = worker.scheduler();
        let first = *self.suspected.get_or_insert(sample);
        let verdict =
            judge(first, sample, scheduler.monitor.cpus.load(Relaxed).into(), retaken.computing(sample.wall));
        if verdict == Verdict::Undecided || worker.turn.current() != turn {
            return true;
        }
        let computed = if verdict == Verdict::Computing { held_for } else { 0 };
        fiber.cpu.follow_carrier(sample.carrier.saturating_sub(computed));
        if verdict == Verdict::Computing {
            fiber.scheduling.is_cpu_bound.store(true, Relaxed);
        }
        if worker.retake(turn) {
            // Either this sees a send that is being corked, or its fiber sees that it has no worker.
            fence(SeqCst);
            WorkerReactor::push_for(fiber);
            log!(Debug, "thread {} held up worker {}: {verdict:?}", fiber.id(), worker.index);
            // Several stuck in a row, with none coming back, suggest a queue too full of them to find one by one.
            let are_stalls_piling_up = was_just_stuck
                && retaken.fibers.len() >= 3
                && sample.wall - retaken.last_return > 5 * PATIENCE;
            retaken.add(fiber, verdict == Verdict::Computing);
            self.run_apart =
                if are_stalls_piling_up { (2 * self.run_apart).clamp(1, MOST_RUN_APART) } else { 0 };
            self.last_taken = Some(turn);
            let suspects = worker.steal(self.run_apart);
            worker.hand_off();
            for fiber in suspects {
                scheduler.submit(Job::Fiber(fiber));
            }
            if let Some(carrier) = fiber.scheduling.carrier.get().filter(|_| verdict == Verdict::Computing) {
                carrier.samples.mark(carrier.tid());
            }
        } else {
            // It left just in time, and may be in another run by now.
            fiber.cpu.stop_following();
        }
        true
    }
}

pub(super) fn watch(scheduler: &'static Scheduler, carrier: &'static Carrier) {
    let monitor = &scheduler.monitor;
    // Its starter may not have stored it yet.
    monitor.tid.store(carrier.tid(), Relaxed);
    let mut records: Vec<Record> = alloc::vec![Record::default(); scheduler.workers.len()];
    let mut retaken = Retaken::default();
    let (mut busy_at, mut alert_until) = (Clock::Monotonic.now(), 0);
    let (mut trimmed_at, mut looked_at, mut reap_until) = (busy_at, busy_at, 0);
    loop {
        let (wakeups, has_carrier_died) = monitor.wakeup.count();
        if scheduler.is_stopping.load(SeqCst) {
            break;
        }
        let now = Clock::Monotonic.now();
        if has_carrier_died {
            reap_until = now + DYING;
        }
        if now < reap_until {
            killed::reap();
            busy_at = now;
        }
        if now - trimmed_at > TRIM_INTERVAL {
            trimmed_at = now;
            if stacks::trim_unused() {
                heap::trim();
            }
        }
        let mut has_suspect = false;
        for (worker, record) in scheduler.workers.iter().zip(&mut records) {
            let turn = worker.turn.current();
            if turn != record.turn || !worker.is_idle() {
                busy_at = now;
            }
            sample_system_time(worker, turn, now - looked_at);
            has_suspect |= record.inspect(worker, turn, &mut retaken);
            alert_until = alert_until.max(now + record.alert_time(worker, turn));
        }
        looked_at = now;
        if !find_carriers(scheduler, carrier) {
            // While it ran a job, a fiber may have been bound to it, and another monitor have been started.
            if monitor.tid() != carrier.tid() {
                return;
            }
            sys::sleep_on(&AtomicU32::new(0), 0, Some(CALM_INTERVAL));
        } else if has_suspect {
            monitor.wakeup.sleep_for(wakeups, SUSPECT_INTERVAL);
        } else if now - busy_at < IDLE_AFTER {
            let interval = if now < alert_until { ALERT_INTERVAL } else { CALM_INTERVAL };
            monitor.wakeup.sleep_for(wakeups, interval);
        } else {
            sleep_while_idle(scheduler, wakeups);
            busy_at = Clock::Monotonic.now();
            looked_at = busy_at;
        }
    }
    sys::await_briefly(u64::MAX, || {
        scheduler.tickle_workers();
        scheduler.drain_pool()
    });
    scheduler.close();
}

/// False if the system has no more threads to give. The fibers then take turns on those there are.
fn find_carriers(scheduler: &'static Scheduler, monitor: &'static Carrier) -> bool {
    while scheduler.has_waiting_job() {
        let has_failed = scheduler.add_carrier(monitor).is_err();
        scheduler.is_at_thread_limit.store(has_failed, SeqCst);
        if has_failed {
            scheduler.is_rotation_due.store(true, Relaxed);
            scheduler.tickle_workers();
            let holds_carrier = |fiber: &&Fiber| fiber.running_on().is_some() && !fiber.is_bound();
            registry::with_all(|fibers| {
                for fiber in fibers.filter(holds_carrier) {
                    park::interrupt(fiber, Attention::YIELD);
                }
            });
            // The job may bind this thread, the last that could run a roaming main thread.
            if placement::fetch_main(scheduler) {
                scheduler.run_job_on_monitor(monitor);
            }
            return false;
        }
    }
    true
}

fn sleep_while_idle(scheduler: &Scheduler, wakeups: u32) {
    scheduler.monitor.wakeup.sleep_while_idle(wakeups, || {
        // A stack that is freed from here on wakes the monitor again.
        if stacks::trim(stacks::WARM_WHEN_IDLE) {
            heap::trim();
        }
        scheduler.workers.iter().all(Worker::is_idle)
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(wall: u64, carrier: u64, process: u64) -> Verdict {
        judge(Sample { wall: 0, carrier: 0, process: 0 }, Sample { wall, carrier, process }, 1, 0)
    }

    #[test]
    fn a_carrier_that_only_waits_for_a_busy_cpu_is_given_time() {
        assert_eq!(after(MILLISECOND, MILLISECOND, MILLISECOND), Verdict::Computing);
        assert_eq!(after(MILLISECOND, 0, 0), Verdict::Blocked);
        assert_eq!(after(MILLISECOND, 0, MILLISECOND), Verdict::Undecided);
        assert_eq!(after(PATIENCE, 0, PATIENCE), Verdict::Blocked);
    }
}
