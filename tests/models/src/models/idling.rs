//! A worker that falls asleep while fibers come, and a monitor that goes to sleep while a worker wakes.

#![allow(dead_code, reason = "the models use part of each shipped file")]

#[path = "../../../../src/scheduler/inbox.rs"]
mod inbox;
#[path = "../../../../src/scheduler/queue.rs"]
mod queue;
#[path = "../../../../src/scheduler/wakeup.rs"]
mod wakeup;

use inbox::{ASLEEP, Inbox, NO_CARRIER};
use queue::{Position, RunQueue};
use wakeup::Wakeup;

use super::{explore, join, spawn};
use crate::fiber::Fiber;
use crate::stand_ins::leak;

#[test]
fn a_worker_gets_one_carrier_and_never_sleeps_on_a_fiber() {
    explore(3, || {
        let (inbox, (tickle, tickles)) = (leak(Inbox::default()), loom::sync::mpsc::channel());
        let (job_sender, jobs) = loom::sync::mpsc::channel();
        let wakers = [Position::Next, Position::Last].map(|position| {
            let (fiber, tickle, job_sender) = (Fiber::new(drop), tickle.clone(), job_sender.clone());
            spawn(move || match inbox.edit_and_mark_awake(|queue| queue.push(fiber, position)) {
                ASLEEP => tickle.send(()).unwrap(),
                NO_CARRIER => job_sender.send(()).unwrap(),
                _ => {}
            })
        });
        jobs.recv().unwrap();
        for _ in &wakers {
            while inbox.edit(RunQueue::pop).is_none() {
                if inbox.try_sleep() {
                    tickles.recv().unwrap();
                    inbox.edit_and_mark_awake(|_| ());
                }
            }
        }
        wakers.into_iter().for_each(join);
        assert!(jobs.try_recv().is_err(), "two carriers have one worker");
    });
}

#[test]
fn a_worker_that_is_awake_has_an_awake_monitor() {
    explore(4, || {
        let (inbox, wakeup) = (leak(Inbox::default()), leak(Wakeup::default()));
        let waker = spawn(|| _ = inbox.edit_and_mark_awake(|_| ()));
        let worker = spawn(|| {
            inbox.edit_and_mark_awake(|_| ());
            wakeup.wake_if_idle();
        });
        while let (count, true) = (wakeup.count().0, inbox.is_idle()) {
            wakeup.sleep_while_idle(count, || inbox.is_idle());
            loom::thread::yield_now();
        }
        [waker, worker].into_iter().for_each(join);
    });
}
