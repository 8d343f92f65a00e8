//! Fibers that pass between two workers. `process::run` checks that none is lost, and `Fiber` that
//! none runs twice, or without seeing what its last run did.

use super::assert_went_both_ways;
use super::process::{self, Flag, Latch};
use crate::fiber::Fiber;
use crate::scheduler::{self, placement};

#[test]
fn a_fiber_that_another_worker_wakes_as_it_parks_runs_on_one_of_them() {
    let has_moved = process::run(2, 2, |process| {
        let flag = Flag::new();
        let sleeper = process.start(0, move |fiber| flag.wait(fiber));
        process.start(1, move |fiber| flag.raise(sleeper, Some(fiber)));
        process.settle();
        sleeper.worker().unwrap().index == 1
    });
    assert_went_both_ways(has_moved);
}

#[test]
fn a_fiber_is_either_stolen_or_run_by_its_own_worker() {
    let were_stolen = process::run(2, 2, |process| {
        process.start(0, move |parent| {
            let flag = Flag::new();
            let child = Fiber::new(move |child| flag.raise(*parent, Some(child)));
            placement::start_on_worker(child, process.worker(0), false, parent);
            flag.wait(parent);
        });
        process.steals_and_hand_offs().0 > 0
    });
    assert_went_both_ways(were_stolen);
}

#[test]
fn a_worker_that_is_handed_off_keeps_the_fiber_that_is_not_stolen() {
    let were_stolen = process::run(2, 2, |process| {
        process.start(0, move |parent| {
            let latch = Latch::new();
            placement::start_on_worker(Fiber::new(move |_| latch.open()), process.worker(0), false, parent);
            scheduler::give_worker_away(parent);
            latch.block();
        });
        let (steals, hand_offs) = process.steals_and_hand_offs();
        assert_eq!(hand_offs, 1);
        steals > 0
    });
    assert_went_both_ways(were_stolen);
}

#[test]
fn a_fiber_that_loses_its_worker_as_it_yields_is_queued_once() {
    let was_taken = process::run(2, 3, |process| {
        process.start(0, move |fiber| {
            process.hurry_monitor();
            scheduler::vacate_carrier(fiber);
        });
        process.steals_and_hand_offs().1 > 0
    });
    assert_went_both_ways(was_taken);
}
