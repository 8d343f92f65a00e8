//! A worker that falls asleep while fibers come, and a monitor that dozes while a worker wakes.

use super::{explore, join, spawn};
use crate::bell::Bell;
use crate::fiber::Fiber;
use crate::inbox::{ASLEEP, Inbox, UNSTAFFED};
use crate::queue::{Place, RunQueue};
use crate::stand_ins::leak;

#[test]
fn a_worker_is_staffed_once_and_never_sleeps_on_a_fiber() {
    explore(3, || {
        let (inbox, (tickle, tickles)) = (leak(Inbox::default()), loom::sync::mpsc::channel());
        let (staffed, staff) = loom::sync::mpsc::channel();
        let wakers = [Place::Next, Place::Last].map(|place| {
            let (fiber, tickle, staffed) = (Fiber::shared(), tickle.clone(), staffed.clone());
            spawn(move || match inbox.edit_and_wake(|queue| queue.push(fiber, place)) {
                ASLEEP => tickle.send(()).unwrap(),
                UNSTAFFED => staffed.send(()).unwrap(),
                _ => {}
            })
        });
        staff.recv().unwrap();
        for _ in &wakers {
            while inbox.edit(RunQueue::pop).is_none() {
                if inbox.try_rest() {
                    tickles.recv().unwrap();
                    inbox.edit_and_wake(|_| ());
                }
            }
        }
        wakers.into_iter().for_each(join);
        assert!(staff.try_recv().is_err(), "two carriers have one worker");
    });
}

#[test]
fn a_worker_that_is_awake_has_an_awake_monitor() {
    explore(4, || {
        let (inbox, bell) = (leak(Inbox::default()), leak(Bell::default()));
        let waker = spawn(|| _ = inbox.edit_and_wake(|_| ()));
        let worker = spawn(|| {
            inbox.edit_and_wake(|_| ());
            bell.ring_if_dozing();
        });
        while let (rings, true) = (bell.rings(), inbox.is_idle()) {
            bell.doze(rings, || inbox.is_idle());
            loom::thread::yield_now();
        }
        [waker, worker].into_iter().for_each(join);
    });
}
