//! Parking, waking and interrupting, on one worker.

use super::process::{self, Flag, note};
use super::{assert_went_both_ways, explore, join, spawn};
use crate::fiber::Fiber;
use crate::sync::Relaxed;
use crate::wait::{self, Stop};
use crate::{scheduler, signal};

#[test]
fn a_shared_fiber_misses_no_wake_and_is_queued_once() {
    let has_parked = process::run(1, 3, |process| {
        let flags = [Flag::new(), Flag::new()];
        let fiber =
            process.prepare(|| process.start(0, move |fiber| flags.iter().for_each(|flag| flag.wait(fiber))));
        let waker = spawn(move || flags[0].raise(fiber, None));
        flags[1].raise(fiber, None);
        join(waker);
        process.settle();
        process.worker(0).counters.parks.load(Relaxed) > 1
    });
    assert_went_both_ways(has_parked);
}

#[test]
fn a_bound_fiber_misses_no_wake() {
    explore(4, || {
        let (fiber, flags) = (Fiber::of_thread(), [Flag::new(), Flag::new()]);
        let wakers = flags.map(|flag| spawn(move || flag.raise(*fiber, None)));
        flags.iter().for_each(|flag| flag.wait(fiber));
        wakers.into_iter().for_each(join);
    });
}

#[test]
fn an_interrupt_reaches_a_fiber_that_is_parking() {
    let has_parked = process::run(1, 3, |process| {
        let fiber =
            process.start(0, |fiber| assert_eq!(wait::until(fiber, None, || false), Err(Stop::Interrupted)));
        signal::send(fiber);
        process.settle();
        process.worker(0).counters.parks.load(Relaxed) > 0
    });
    assert_went_both_ways(has_parked);
}

#[test]
fn an_interrupt_reaches_a_fiber_that_is_starting_to_compute() {
    let were_kicked = process::run(1, 3, |process| {
        let was_kicked = note(false);
        let fiber = process.start(0, |fiber| was_kicked.set(signal::compute(fiber)));
        signal::send(fiber);
        process.settle();
        was_kicked.get()
    });
    assert_went_both_ways(were_kicked);
}

#[test]
fn a_worker_that_is_given_away_while_the_monitor_takes_it_goes_to_one_carrier() {
    process::race_with_monitor(scheduler::give_worker_away);
}
