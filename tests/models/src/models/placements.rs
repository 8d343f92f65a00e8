//! Changes of placement, against requests for them, parking and the monitor.
//!
//! `process::run` also checks the counts of members and carriers after each.

use super::assert_went_both_ways;
use super::process::{self, Flag, Latch, Process, note};
use crate::fiber::{Attention, Current, Fiber};
use crate::scheduler::placement::{self, Placement, Reasons, Visit};
use crate::sys::Sysno;
use crate::sys::clock::Deadline;
use crate::{scheduler, signal};

/// Asks again, as the gate would, until the fiber has a kernel thread. Says whether once was enough.
fn pin(process: Process, fiber: &Fiber, also_diverges: bool) -> (i32, bool) {
    let ask = || placement::pin_thread(process.outsider, fiber.id(), Sysno::timer_create, also_diverges);
    match ask() {
        Ok(tid) => (tid, true),
        Err(_) => {
            process.settle();
            (ask().expect("the fiber has not answered"), false)
        }
    }
}

/// As `process::run`, and `pin_thread`'s pause between tries ends at once.
fn with_pins<T: Ord + Send + 'static>(workers: usize, preemptions: usize, model: fn(Process) -> T) -> Vec<T> {
    process::run(workers, preemptions, move |process| {
        Deadline::pass_all();
        model(process)
    })
}

/// Lets a fiber that waits for `flag` end, under one schedule.
fn finish(process: Process, fiber: &'static Fiber, flag: Flag) {
    process.prepare(|| flag.raise(fiber, None));
}

#[test]
fn a_fiber_that_is_pinned_as_it_parks_takes_its_carrier_and_leaves_its_scheduler() {
    with_pins(1, 3, |process| {
        let flag = Flag::new();
        let fiber = process.start(0, move |fiber| flag.wait(fiber));
        let (tid, _) = pin(process, fiber, true);
        process.settle();
        assert_eq!((fiber.placement(), fiber.running_on()), (Placement::Bound, Some(tid)));
        assert!(fiber.worker().is_none());
        finish(process, fiber, flag);
    });
}

#[test]
fn a_fiber_that_is_pinned_as_it_unbinds_keeps_the_thread_that_was_named() {
    let were_in_time = with_pins(1, 3, |process| {
        let (latch, flag, named) = (Latch::new(), Flag::new(), note(None));
        let body = move |fiber: Current| {
            placement::bind(fiber, Reasons::HAS_CHILDREN);
            latch.block();
            placement::unbind(fiber, Reasons::HAS_CHILDREN);
            assert!(named.get().is_none_or(|tid| fiber.own_tid() == Some(tid)), "it gave its thread back");
            flag.wait(fiber);
        };
        let fiber = process.prepare(|| process.start(0, body));
        latch.open();
        let (tid, was_in_time) = pin(process, fiber, false);
        named.set(Some(tid));
        process.settle();
        assert_eq!((fiber.placement(), fiber.running_on()), (Placement::Bound, Some(tid)));
        finish(process, fiber, flag);
        was_in_time
    });
    assert_went_both_ways(were_in_time);
}

/// A parked fiber, which is hooked or not at first, is asked to change over and back.
fn the_last_request_wins(is_hooked: bool) {
    process::run(1, 3, move |process| {
        let flag = Flag::new();
        let fiber = process.prepare(|| process.start(0, move |fiber| flag.wait(fiber)));
        process.prepare(|| placement::ask_to_hook(fiber, is_hooked));
        placement::ask_to_hook(fiber, !is_hooked);
        placement::ask_to_hook(fiber, is_hooked);
        process.settle();
        assert_eq!(fiber.placement(), if is_hooked { Placement::Shared } else { Placement::Bound });
        finish(process, fiber, flag);
    });
}

#[test]
fn a_fiber_that_is_unhooked_and_rehooked_ends_up_shared() {
    the_last_request_wins(true);
}

#[test]
fn a_fiber_that_is_rehooked_and_unhooked_ends_up_bound() {
    the_last_request_wins(false);
}

#[test]
fn a_request_that_is_withdrawn_as_a_fiber_unbinds_does_not_keep_it_bound() {
    process::run(1, 3, |process| {
        let (latch, flag) = (Latch::new(), Flag::new());
        let body = move |fiber: Current| {
            placement::bind(fiber, Reasons::UNHOOKED);
            latch.block();
            placement::answer(fiber, Attention::REHOOK);
            flag.wait(fiber);
        };
        let fiber = process.prepare(|| process.start(0, body));
        latch.open();
        placement::ask_to_hook(fiber, false);
        placement::ask_to_hook(fiber, true);
        process.settle();
        assert_eq!(fiber.placement(), Placement::Shared);
        finish(process, fiber, flag);
    });
}

#[test]
fn a_fiber_that_binds_while_the_monitor_takes_its_worker_frees_that_once() {
    process::race_with_monitor(|fiber| placement::bind(fiber, Reasons::HAS_CHILDREN));
}

#[test]
fn a_tied_fiber_holds_up_the_next_until_it_is_bound() {
    process::run(1, 3, |process| {
        let (latch, is_tied) = (Latch::new(), note(true));
        let second = Fiber::new(move |_| {
            assert!(!is_tied.get(), "two tied fibers run at once");
            latch.open();
        });
        let first = Fiber::new(move |fiber| {
            placement::start_on_worker(second, process.worker(0), true, fiber);
            scheduler::give_worker_away(fiber);
            loom::thread::yield_now();
            is_tied.set(false);
            placement::bind(fiber, Reasons::HAS_CHILDREN);
            latch.block();
        });
        placement::start_on_worker(first, process.worker(0), true, process.outsider);
    });
}

#[test]
fn a_fiber_that_is_pinned_during_a_visit_gets_its_own_worker_back() {
    let was_bound = with_pins(2, 2, |process| {
        let (flag, was_bound) = (Flag::new(), note(false));
        let fiber = process.start(0, move |fiber| {
            let visit = Visit::begin(fiber, process.worker(1), 0).unwrap();
            assert_eq!(fiber.worker().unwrap().index, 1);
            assert!(!signal::is_handler_due(fiber));
            was_bound.set(fiber.is_bound());
            visit.end(fiber, 0);
            assert!(!fiber.is_tied());
            flag.wait(fiber);
        });
        pin(process, fiber, false);
        process.settle();
        assert!(!was_bound.get() || fiber.worker().unwrap().index == 0);
        finish(process, fiber, flag);
        was_bound.get()
    });
    assert_went_both_ways(was_bound);
}

/// Starts a main thread that waits at home for the latch, leaves for the worker, and parks for the flag.
fn start_main(process: Process, latch: Latch, flag: Flag) -> &'static Fiber {
    let main = Fiber::new(move |main| {
        latch.block();
        placement::move_to(main, process.worker(0), false, 0);
        flag.wait(main);
    });
    process.prepare(|| main.start_as_main());
    main
}

#[test]
fn a_main_thread_that_is_recalled_as_it_leaves_comes_home() {
    let is_home = process::run(1, 2, |process| {
        let (latch, flag) = (Latch::new(), Flag::new());
        let main = start_main(process, latch, flag);
        latch.open();
        let had_left = main.is_roaming();
        placement::recall_main();
        process.settle();
        let is_home = main.is_bound() && main.running_on() == main.own_tid();
        assert!(is_home || !had_left, "it was not recalled");
        finish(process, main, flag);
        is_home
    });
    assert_went_both_ways(is_home);
}

#[test]
fn a_main_thread_that_is_pinned_as_it_leaves_ends_up_at_home() {
    let were_in_time = with_pins(1, 2, |process| {
        let (latch, flag) = (Latch::new(), Flag::new());
        let main = start_main(process, latch, flag);
        latch.open();
        let (tid, was_in_time) = pin(process, main, false);
        process.settle();
        assert_eq!((main.placement(), main.running_on()), (Placement::Bound, Some(tid)));
        finish(process, main, flag);
        was_in_time
    });
    assert_went_both_ways(were_in_time);
}
