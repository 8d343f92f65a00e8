//! Members of a cohort against signals, thieves and the monitor, and a cork against the monitor and `close`.
//!
//! A cancellation is a signal, as far as the runtime goes.

use std::cell::Cell;

use super::process::{self, Flag, Latch, Process, note};
use super::{assert_went_both_ways, join, spawn};
use crate::fiber::{Attention, Current, Fiber};
use crate::io::facts::Epoch;
use crate::io::{Descriptor, Kind, closing, cork, tracking};
use crate::outcome::{Interrupted, Restart};
use crate::scheduler::batching::{self, CallSite};
use crate::scheduler::placement;
use crate::signal;
use crate::stand_ins::sockets::Sockets;
use crate::sync::Relaxed;

const FD: i32 = 0;

/// Makes one call as the gate does, and returns how many handlers ran before it.
fn call(fiber: Current, made: &Cell<u32>) -> u32 {
    let mut handlers = 0;
    loop {
        let outcome = batching::in_turn(fiber, CallSite::new(0, 0), || {
            made.set(made.get() + 1);
            Ok(0)
        });
        if outcome != Err(Interrupted(Restart::Always)) {
            return handlers;
        }
        handlers += u32::from(!fiber.withdraw(Attention::SIGNAL).is_empty());
    }
}

/// Starts `first` with another fiber queued behind it.
fn start_pair(
    process: Process,
    first: impl FnOnce(Current) + 'static,
    second: impl FnOnce(Current) + 'static,
) -> &'static Fiber {
    process.start(0, move |fiber| {
        placement::start_on_worker(Fiber::new(second), process.worker(0), false, fiber);
        first(fiber);
    })
}

#[test]
fn a_signal_finds_a_members_call_not_begun_or_done_once() {
    let came_first = process::run(1, 2, |process| {
        let (made, other, handlers) = (note(0), note(0), note(0));
        let first = move |fiber| {
            handlers.set(call(fiber, made));
            if handlers.get() == 0 {
                signal::compute(fiber);
            }
        };
        signal::send(start_pair(process, first, move |fiber| _ = call(fiber, other)));
        process.settle();
        assert_eq!((made.get(), other.get()), (1, 1));
        handlers.get() == 1
    });
    assert_went_both_ways(came_first);
}

#[test]
fn a_signal_that_comes_while_a_member_waits_is_handled_before_its_call() {
    process::run(1, 1, |process| {
        let (made, target) = (note(0), note(None));
        let first = move |fiber: Current| {
            target.set(Some(*fiber));
            assert_eq!(call(fiber, made), 1);
        };
        start_pair(process, first, move |_| signal::send(target.get().unwrap()));
        process.settle();
        assert_eq!(made.get(), 1);
    });
}

#[test]
fn a_member_is_either_stolen_or_makes_its_call_on_its_own_worker() {
    let were_stolen = process::run(2, 2, |process| {
        let made = note(0);
        start_pair(process, move |fiber| _ = call(fiber, made), move |fiber| _ = call(fiber, made));
        let (steals, _) = process.steals_and_hand_offs();
        assert_eq!(made.get(), 2);
        steals > 0
    });
    assert_went_both_ways(were_stolen);
}

#[test]
fn a_cohort_outlives_a_hand_off() {
    process::run(1, 2, |process| {
        let (made, latch) = (note(0), Latch::new());
        let first = move |fiber| {
            call(fiber, made);
            latch.open();
        };
        start_pair(process, first, move |fiber| {
            crate::scheduler::give_worker_away(fiber);
            latch.block();
        });
        assert_eq!(process.steals_and_hand_offs(), (0, 1));
        assert_eq!((made.get(), process.worker(0).counters.batched_calls.load(Relaxed)), (1, 1));
    });
}

#[test]
fn a_member_that_loses_its_worker_as_it_gives_way_is_queued_once() {
    let was_taken = process::run(1, 2, |process| {
        let made = note(0);
        let first = move |fiber| {
            process.hurry_monitor();
            call(fiber, made);
        };
        start_pair(process, first, drop);
        let (_, hand_offs) = process.steals_and_hand_offs();
        assert_eq!(made.get(), 1);
        hand_offs > 0
    });
    assert_went_both_ways(was_taken);
}

/// Sends as `write` does, and returns whether it was corked.
fn send(fiber: Current, site: usize) -> bool {
    let is_corked = Cell::new(false);
    let attempt = || {
        is_corked.set(cork::flags(fiber) != 0);
        Sockets::get().send(FD, is_corked.get());
        Ok(1)
    };
    Descriptor::get(fiber, FD).unwrap().sending(Some(CallSite::new(site, 0)), attempt, |_| true).unwrap();
    is_corked.get()
}

/// Opens the socket, and teaches the runtime that a send from site 1 is followed by another.
fn prepare_cork(process: Process) {
    process.prepare(|| {
        cork::forget_scores();
        Sockets::get().assign(FD, Some(0));
        tracking::made(FD, Kind::Tcp, false, Epoch::now());
        process.start(0, |fiber| {
            for _ in 0..4 {
                send(fiber, 1);
                send(fiber, 2);
                cork::end_burst(fiber);
            }
        })
    });
}

#[test]
fn a_cork_is_pushed_for_a_fiber_that_loses_its_worker() {
    let was_corked = process::run(1, 2, |process| {
        prepare_cork(process);
        let (was_corked, latch) = (note(false), Latch::new());
        process.start(0, move |fiber| {
            process.hurry_monitor();
            was_corked.set(send(fiber, 1));
            latch.block();
        });
        assert_eq!(process.steals_and_hand_offs(), (0, 1));
        assert!(!Sockets::get().holds_data(0), "a piece is left behind");
        process.prepare(|| latch.open());
        was_corked.get()
    });
    assert_went_both_ways(was_corked);
}

#[test]
fn a_cork_is_pushed_before_another_thread_closes_its_socket() {
    process::run(1, 2, |process| {
        prepare_cork(process);
        let (has_sent, is_closed) = (Latch::new(), Flag::new());
        let sender = process.start(0, move |fiber| {
            assert!(send(fiber, 1));
            has_sent.open();
            is_closed.wait(fiber);
        });
        join(spawn(move || {
            has_sent.block();
            closing::during(FD, FD, || {
                assert!(!Sockets::get().holds_data(0), "the close discards a piece");
                Sockets::get().assign(FD, None);
            });
            is_closed.raise(sender, None);
        }));
    });
}
