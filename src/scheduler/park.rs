//! The one way to park a fiber, and the ways to wake it.

use core::ptr;

use super::park_state::Woken;
use super::queue::Position;
use super::worker::WORTH_HELP;
use super::{Lifecycle, Target, Worker, monitor, placement};
use crate::fiber::{Attention, Current, Fiber, Suspend};
use crate::sync::Relaxed;
use crate::sys;
use crate::sys::clock::{self, Deadline};

/// Returns to the carrier, unless the fiber is bound and so has nothing to make way for.
#[inline(always)]
fn suspend(fiber: Current, why: Suspend) {
    if !fiber.is_bound() {
        super::end_burst(fiber);
        fiber.scheduling.member.reset();
        // SAFETY: it is not bound, and the trampoline calls nothing that suspends.
        unsafe { fiber.suspend(why) }
    }
}

/// Suspends the fiber until it is woken or the deadline passes. It may return for no reason.
#[inline(always)]
pub fn park(fiber: Current, deadline: Option<Deadline>) {
    match deadline {
        _ if fiber.is_bound() => sleep(fiber, deadline),
        None => suspend(fiber, Suspend::Park),
        Some(deadline) => park_until(fiber, deadline),
    }
}

#[inline(never)]
fn park_until(fiber: Current, deadline: Deadline) {
    let worker = last_worker(&fiber);
    let timer = worker.add_timer(deadline, Target::Fiber(*fiber), || fiber.held_worker().is_some());
    suspend(fiber, Suspend::Park);
    worker.cancel_timer(timer);
}

/// A bound fiber parks its kernel thread.
#[inline(never)]
fn sleep(fiber: Current, deadline: Option<Deadline>) {
    let park = &fiber.scheduling.park;
    if let Some((word, value)) = park.try_sleep() {
        sys::sleep_unless_set(word, value, deadline, fiber.attention_word());
    }
    park.consume();
}

/// Lets the other ready fibers run. False if there are none, or if the fiber is not holding any up.
#[inline(always)]
pub fn yield_now(fiber: Current) -> bool {
    let has_reason = match fiber.held_worker() {
        Some(worker) => worker.has_backlog() || worker.is_poll_due(clock::ticks()),
        None => should_rejoin_workers(fiber),
    };
    if has_reason {
        suspend(fiber, Suspend::Yield);
    }
    has_reason
}

/// Yields if the fiber's calls have not blocked for so long that the monitor would soon step in.
#[inline]
pub fn spend_budget(fiber: Current) {
    if if fiber.held_worker().is_some() { has_run_long(fiber) } else { should_rejoin_workers(fiber) } {
        suspend(fiber, Suspend::Yield);
    }
}

#[inline]
fn has_run_long(fiber: Current) -> bool {
    clock::since(fiber.cpu.switched_at()) > monitor::SLICE / 2
}

/// Whether a fiber that has lost its worker now makes calls so often that it should go back to one.
#[inline(never)]
fn should_rejoin_workers(fiber: Current) -> bool {
    let should = !fiber.is_bound() && fiber.carrier().counts_quick_call();
    if should {
        fiber.scheduling.is_cpu_bound.store(false, Relaxed);
    }
    should
}

/// Frees the fiber's carrier for other work, unless it is bound.
pub fn vacate_carrier(fiber: Current) {
    if !fiber.is_bound() {
        fiber.carrier().restore_shared_mask();
        suspend(fiber, Suspend::Yield);
    }
}

/// Whether the fiber has lost its worker, or should now leave it to others.
#[inline]
pub fn has_spent_budget(fiber: Current) -> bool {
    fiber.held_worker().is_none() || has_run_long(fiber)
}

/// Sends a fiber that is not bound to the end of a run queue, even if that is empty.
pub(super) fn requeue(fiber: Current) {
    suspend(fiber, Suspend::Yield);
}

/// Frees the fiber's worker, so that the fiber may block its kernel thread.
pub fn give_worker_away(fiber: Current) {
    super::end_burst(fiber);
    let carrier = fiber.carrier();
    if let Some((worker, turn)) = carrier.turn() {
        let so_far = fiber.cpu.current_run(clock::ticks(), None);
        fiber.cpu.follow_carrier(clock::cpu_time(Some(carrier.tid())).unwrap_or(0).saturating_sub(so_far));
        if worker.retake(turn) {
            worker.hand_off();
        }
    }
}

/// Leaves a fiber that is not bound for good.
pub fn exit(fiber: Current) -> ! {
    suspend(fiber, Suspend::Exit);
    unreachable!("a bound fiber ends its kernel thread, and no other is resumed after its exit")
}

/// Does what a fiber asked for when it suspended. `here` is the carrier's worker, if it still has one.
#[inline(always)]
pub(super) fn commit(fiber: &'static Fiber, why: Suspend, here: Option<&'static Worker>) {
    match why {
        Suspend::Park if fiber.scheduling.park.try_park() => {}
        Suspend::Park | Suspend::Yield | Suspend::GiveWay(_) | Suspend::Roam => match here {
            Some(worker) => schedule_from_worker(fiber, worker),
            None => schedule_remotely(fiber),
        },
        Suspend::GoHome => placement::send_home(fiber),
        // SAFETY: that is what the fiber said when it left its stack.
        Suspend::Exit => unsafe { Fiber::exited(fiber, here) },
    }
}

/// Whether the caller must now queue the fiber.
#[inline(always)]
fn claim(fiber: &Fiber) -> bool {
    let woken = fiber.scheduling.park.wake();
    if woken == Woken::WakeThread {
        sys::wake_sleeper(fiber.scheduling.park.word());
    }
    woken == Woken::Schedule
}

#[inline]
fn last_worker(fiber: &Fiber) -> &'static Worker {
    fiber.worker().expect("a fiber that is not bound has a worker")
}

#[inline(always)]
fn may_run_on(fiber: &Fiber, worker: &Worker) -> bool {
    let last = last_worker(fiber);
    ptr::eq(last, worker) || (!fiber.is_tied() && ptr::eq(last.scheduler(), worker.scheduler()))
}

/// Wakes `fiber`, which runs next on the worker of `by` if it can.
#[inline(always)]
pub fn wake(fiber: &'static Fiber, by: Option<Current>) {
    if claim(fiber) {
        schedule(fiber, by, Position::Next);
    }
}

/// Wakes `fiber`, which runs after those that are ready already.
#[inline]
pub fn wake_in_turn(fiber: &'static Fiber, by: Option<Current>) {
    if claim(fiber) {
        schedule(fiber, by, Position::Last);
    }
}

/// Wakes several fibers, which run in order.
pub fn wake_all(fibers: &[&'static Fiber], by: Option<Current>) {
    let position = if fibers.len() == 1 { Position::Next } else { Position::Last };
    for fiber in fibers.iter().filter(|fiber| claim(fiber)) {
        schedule(fiber, by, position);
    }
}

/// Queues a fiber for its first run.
#[inline]
pub(super) fn schedule_new(fiber: &'static Fiber, by: Current) {
    schedule(fiber, Some(by), Position::Last);
}

#[inline(always)]
fn schedule(fiber: &'static Fiber, by: Option<Current>, position: Position) {
    match by.and_then(|by| Some((by, by.held_worker()?))) {
        Some((by, worker)) if may_run_on(fiber, worker) => {
            worker.push(fiber, position);
            // A waker that is about to park leaves its worker sooner than another could wake up.
            let scheduler = worker.scheduler();
            if scheduler.has_idle_worker()
                && (by.last_run() > WORTH_HELP || clock::since(by.cpu.switched_at()) > WORTH_HELP)
            {
                scheduler.wake_idle_worker();
            }
        }
        _ => schedule_remotely(fiber),
    }
}

#[inline(never)]
fn schedule_remotely(fiber: &'static Fiber) {
    let last = last_worker(fiber);
    let other = (!last.is_idle() && !fiber.is_tied()).then(|| last.scheduler().idle_worker()).flatten();
    other.unwrap_or(last).push(fiber, Position::Last);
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
        last.push(fiber, Position::Last);
    }
}

/// Sets attention bits, and makes the fiber see them wherever it is.
pub fn interrupt(fiber: &'static Fiber, attention: Attention) {
    fiber.demand(attention);
    if claim(fiber) {
        schedule_remotely(fiber);
    } else if fiber.running_on().is_some()
        && let Some(carrier) = fiber.scheduling.carrier.get()
    {
        carrier.kick();
    }
}
