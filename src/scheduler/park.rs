//! The one way to park a fiber, and the ways to wake it.

use core::ptr;

use super::queue::Place;
use super::worker::WORTH_HELP;
use super::{Target, Worker, monitor, roaming};
use crate::arch::interruptible;
use crate::fiber::{Fiber, Flag, Suspend, Woken};
use crate::sync::{AtomicRef, Relaxed, SeqCst};
use crate::sys;
use crate::sys::clock::{self, Clock, Deadline};

/// Suspends the running fiber until it is woken or the deadline passes. It may return for no reason.
#[inline(always)]
pub fn park(fiber: &'static Fiber, deadline: Option<Deadline>) {
    match (fiber.worker().filter(|_| !fiber.is(Flag::Bound)), deadline) {
        (None, _) => sleep(fiber, deadline),
        (Some(_), None) => fiber.suspend(Suspend::Park),
        (Some(worker), Some(deadline)) => park_until(fiber, worker, deadline),
    }
}

#[inline(never)]
fn park_until(fiber: &'static Fiber, worker: &'static Worker, deadline: Deadline) {
    let timer = worker.add_timer(deadline, Target::Fiber(fiber), || fiber.carrier().worker().is_some());
    fiber.suspend(Suspend::Park);
    worker.cancel_timer(timer);
}

/// A bound fiber parks its kernel thread.
#[inline(never)]
fn sleep(fiber: &Fiber, deadline: Option<Deadline>) {
    let Some((word, value)) = fiber.park.try_sleep() else { return fiber.park.consume() };
    let is_realtime = deadline.is_some_and(|deadline| deadline.clock == Clock::Realtime);
    let operation = libc::FUTEX_WAIT_BITSET
        | libc::FUTEX_PRIVATE_FLAG
        | if is_realtime { libc::FUTEX_CLOCK_REALTIME } else { 0 };
    let time = deadline.map(|deadline| clock::to_timespec(deadline.at));
    let time = time.as_ref().map_or(ptr::null(), ptr::from_ref);
    let arguments =
        [word.as_ptr() as usize, operation as usize, value as usize, time as usize, 0, u32::MAX as usize];
    // SAFETY: the word and the time outlive the call. The caller finds out why it ended.
    let _ =
        unsafe { interruptible::syscall(libc::SYS_futex as usize, &arguments, &fiber.gate.attention, !0) };
    fiber.park.consume();
}

/// Lets the other ready fibers run. False if there are none, or if the fiber is not holding any up.
#[inline(always)]
pub fn yield_now(fiber: &'static Fiber) -> bool {
    let has_reason = match fiber.carrier().worker() {
        Some(worker) => worker.has_backlog() || worker.is_poll_due(clock::ticks()),
        None => has_reformed(fiber),
    };
    if has_reason {
        fiber.suspend(Suspend::Yield);
    }
    has_reason
}

/// Yields if the fiber's calls have not blocked for so long that the monitor would soon step in.
#[inline]
pub fn spend_budget(fiber: &'static Fiber) {
    let carrier = fiber.carrier();
    if carrier.worker().is_some() {
        if clock::since(fiber.cpu.switched_at.load(Relaxed)) > monitor::SLICE / 2 {
            fiber.suspend(Suspend::Yield);
        }
    } else if has_reformed(fiber) {
        fiber.suspend(Suspend::Yield);
    }
}

/// Whether a fiber that has lost its worker now makes calls so often that it should go back.
#[inline(never)]
fn has_reformed(fiber: &Fiber) -> bool {
    let has_reformed = !fiber.is(Flag::Bound) && fiber.carrier().counts_quick_call();
    if has_reformed {
        fiber.clear(Flag::Hog);
    }
    has_reformed
}

/// Frees the running fiber's carrier for other work, unless it is bound.
pub fn vacate_carrier(fiber: &'static Fiber) {
    if !fiber.is(Flag::Bound) {
        fiber.carrier().restore_shared_mask();
        fiber.suspend(Suspend::Yield);
    }
}

/// Whether the running fiber has lost its worker, or should now leave it to others.
#[inline]
pub fn has_spent_budget(fiber: &Fiber) -> bool {
    fiber.carrier().worker().is_none()
        || clock::since(fiber.cpu.switched_at.load(Relaxed)) > monitor::SLICE / 2
}

/// Sends the running shared fiber to the end of a run queue, even if that is empty.
pub fn requeue(fiber: &'static Fiber) {
    fiber.suspend(Suspend::Yield);
}

/// Frees the running fiber's worker, so that the fiber may block its kernel thread.
pub fn give_worker_away(fiber: &Fiber) {
    let carrier = fiber.carrier();
    if let Some((worker, turn)) = carrier.turn() {
        let so_far = fiber.cpu.current_run(clock::ticks(), None);
        fiber.cpu.follow_carrier(clock::cpu_time(Some(carrier.tid())).unwrap_or(0).saturating_sub(so_far));
        if worker.turn.end(turn) {
            worker.hand_off();
        }
    }
}

/// What the layer above does with a fiber that has left its stack for good.
pub struct Endings {
    /// Is given the worker from whose loop the call comes, if any.
    pub exited: fn(&'static Fiber, Option<&'static Worker>),
    /// Its kernel thread was killed in the middle of a system call.
    pub killed: fn(&'static Fiber),
}

static ENDINGS: AtomicRef<Endings> = AtomicRef::none();

pub fn set_endings(endings: &'static Endings) {
    ENDINGS.set(Some(endings));
}

#[inline]
pub(super) fn endings() -> &'static Endings {
    ENDINGS.get().expect("the gate sets them when it opens")
}

/// Leaves the running shared fiber for good.
pub fn exit(fiber: &'static Fiber) -> ! {
    fiber.suspend(Suspend::Exit);
    unreachable!("a fiber that has exited is not resumed")
}

/// Does what a fiber asked for when it suspended. `here` is the carrier's worker, if it still has one.
#[inline(always)]
pub(super) fn commit(fiber: &'static Fiber, why: Suspend, here: Option<&'static Worker>) {
    match why {
        Suspend::Park if fiber.park.try_park() => {}
        Suspend::Park | Suspend::Yield | Suspend::Roam => match here {
            Some(worker) => schedule_from_worker(fiber, worker),
            None => schedule_remotely(fiber),
        },
        Suspend::GoHome => roaming::arrive(fiber),
        Suspend::Exit => (endings().exited)(fiber, here),
    }
}

/// Whether the caller must now queue the fiber.
#[inline(always)]
fn claim(fiber: &Fiber) -> bool {
    let woken = fiber.park.wake();
    if woken == Woken::Rouse {
        sys::wake_sleeper(fiber.park.word());
    }
    woken == Woken::Schedule
}

#[inline]
fn last_worker(fiber: &Fiber) -> &'static Worker {
    fiber.worker().expect("a shared fiber has a worker")
}

#[inline(always)]
fn may_run_on(fiber: &Fiber, worker: &Worker) -> bool {
    let last = last_worker(fiber);
    ptr::eq(last, worker) || (!fiber.is(Flag::Tied) && ptr::eq(last.scheduler(), worker.scheduler()))
}

/// Wakes `fiber`. `by` is the running fiber, whose worker it then shares if it can.
#[inline(always)]
pub fn wake(fiber: &'static Fiber, by: Option<&Fiber>) {
    if claim(fiber) {
        schedule(fiber, by, Place::Next);
    }
}

/// Wakes `fiber`, which runs after those that are ready already.
#[inline]
pub fn wake_in_turn(fiber: &'static Fiber, by: Option<&Fiber>) {
    if claim(fiber) {
        schedule(fiber, by, Place::Last);
    }
}

/// Wakes several fibers, which run in order.
pub fn wake_all(fibers: &[&'static Fiber], by: Option<&Fiber>) {
    let place = if fibers.len() == 1 { Place::Next } else { Place::Last };
    fibers.iter().filter(|fiber| claim(fiber)).for_each(|fiber| schedule(fiber, by, place));
}

/// Queues a fiber for its first run.
pub fn schedule_new(fiber: &'static Fiber, by: &Fiber) {
    schedule(fiber, Some(by), Place::Last);
}

#[inline(always)]
fn schedule(fiber: &'static Fiber, by: Option<&Fiber>, place: Place) {
    match by.and_then(|by| Some((by, by.carrier().worker()?))) {
        Some((by, worker)) if may_run_on(fiber, worker) => {
            worker.push(fiber, place);
            // A waker that is about to park leaves its worker sooner than another could wake up.
            let scheduler = worker.scheduler();
            if scheduler.has_idle_worker()
                && (u64::from(by.last_run.load(Relaxed)) > WORTH_HELP
                    || clock::since(by.cpu.switched_at.load(Relaxed)) > WORTH_HELP)
            {
                scheduler.call_for_help();
            }
        }
        _ => schedule_remotely(fiber),
    }
}

#[inline(never)]
fn schedule_remotely(fiber: &'static Fiber) {
    let last = last_worker(fiber);
    let other = (!last.is_idle() && !fiber.is(Flag::Tied)).then(|| last.scheduler().idle_worker()).flatten();
    other.unwrap_or(last).push(fiber, Place::Last);
}

/// Wakes `fiber` from the loop of `worker`, for an event or a timer.
#[inline(always)]
pub fn wake_from_worker(fiber: &'static Fiber, worker: &'static Worker) {
    if claim(fiber) {
        schedule_from_worker(fiber, worker);
    }
}

/// A fiber stays with a busy worker that has stolen it, so that the load stays spread.
#[inline(always)]
fn schedule_from_worker(fiber: &'static Fiber, here: &'static Worker) {
    let last = last_worker(fiber);
    if ptr::eq(last, here) || (may_run_on(fiber, here) && !last.has_backlog()) {
        here.push_from_loop(fiber);
    } else {
        last.push(fiber, Place::Last);
    }
}

/// Sets attention bits, and makes the fiber see them wherever it is. It must not end meanwhile.
pub fn interrupt(fiber: &'static Fiber, attention: u32) {
    fiber.demand(attention);
    if claim(fiber) {
        schedule_remotely(fiber);
    } else if fiber.gate.running_on.load(SeqCst) != 0 {
        fiber.carrier().kick();
    }
}
