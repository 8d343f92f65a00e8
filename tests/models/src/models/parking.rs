//! `ParkState`, under the loop of `wait::until`.

use super::{explore, join, spawn};
use crate::fiber::Fiber;
use crate::scheduler;
use crate::stand_ins::leak;
use crate::sync::{Acquire, AtomicBool, Release};
use crate::wait;

fn two_wakers(is_bound: bool) {
    explore(4, move || {
        let fiber = Fiber::new(is_bound);
        let flags = leak([AtomicBool::new(false), AtomicBool::new(false)]);
        let wakers = flags.each_ref().map(|flag| {
            spawn(move || {
                flag.store(true, Release);
                scheduler::wake(fiber, None);
            })
        });
        assert_eq!(wait::until(fiber, None, || flags.iter().all(|flag| flag.load(Acquire))), Ok(()));
        wakers.into_iter().for_each(join);
    });
}

#[test]
fn a_shared_fiber_misses_no_wake_and_is_queued_once() {
    two_wakers(false);
}

#[test]
fn a_bound_fiber_misses_no_wake() {
    two_wakers(true);
}
