//! The futex table, and a wait in it that a wake, a deadline and a signal race to end.

use super::{explore, join, spawn};
use crate::fiber::{Current, Fiber};
use crate::futex::{self, ANY_BIT};
use crate::outcome::{Errno, Error, Interrupted, Outcome, Restart};
use crate::stand_ins::leak;
use crate::sync::{AtomicU32, ForkChild, Relaxed};
use crate::sys::clock::Deadline;
use crate::{scheduler, signal};

const KEY: usize = 0x1000;
const OTHER_KEY: usize = 0x2000;

/// Returns how many it woke.
fn wake(key: usize) -> usize {
    futex::take(key, 1, ANY_BIT).into_iter().map(|fiber| scheduler::wake(fiber, None)).count()
}

fn wait(fiber: Current, deadline: Option<Deadline>) -> Outcome<()> {
    futex::wait(fiber, KEY, ANY_BIT, deadline, || Ok(()))
}

fn expire(fiber: Current) {
    Deadline::pass_all();
    scheduler::wake(*fiber, None);
}

#[test]
fn no_wake_comes_between_the_check_and_the_wait() {
    explore(3, || {
        futex::after_fork(&ForkChild);
        let word = leak(AtomicU32::new(0));
        let waiters = [Fiber::of_thread(), Fiber::of_thread()].map(|fiber| {
            let check = || if word.load(Relaxed) == 0 { Ok(()) } else { Err(Error(Errno::AGAIN)) };
            spawn(move || futex::wait(fiber, KEY, ANY_BIT, None, check))
        });
        word.store(1, Relaxed);
        let woken = wake(KEY) + wake(KEY);
        assert_eq!(waiters.map(join).iter().filter(|result| result.is_ok()).count(), woken);
    });
}

#[test]
fn a_wake_that_was_counted_beats_a_timeout_and_a_signal() {
    explore(3, || {
        futex::after_fork(&ForkChild);
        let (fiber, deadline) = (Fiber::of_thread(), Deadline::after(1));
        let timer = spawn(move || expire(fiber));
        let sender = spawn(move || signal::send(*fiber));
        let waker = spawn(|| wake(KEY));
        let result = wait(fiber, Some(deadline));
        match result {
            Err(Error(Errno::TIMEDOUT)) => assert!(deadline.has_passed()),
            Err(Interrupted(Restart::IfUnhandled)) => assert!(fiber.needs_attention()),
            _ => assert_eq!(result, Ok(())),
        }
        assert_eq!(join(waker), usize::from(result.is_ok()));
        [timer, sender].into_iter().for_each(join);
    });
}

#[test]
fn a_signal_alone_ends_a_wait() {
    explore(4, || {
        futex::after_fork(&ForkChild);
        let fiber = Fiber::of_thread();
        let sender = spawn(move || signal::send(*fiber));
        assert_eq!(wait(fiber, None), Err(Interrupted(Restart::IfAsked)));
        assert_eq!(wake(KEY), 0);
        join(sender);
    });
}

#[test]
fn a_waiter_that_times_out_while_it_is_requeued_leaves_both_queues() {
    explore(3, || {
        futex::after_fork(&ForkChild);
        let (fiber, deadline) = (Fiber::of_thread(), Deadline::after(1));
        let timer = spawn(move || expire(fiber));
        let mover = spawn(|| {
            futex::requeue(KEY, OTHER_KEY, 0, 1, || Ok(())).unwrap();
            wake(OTHER_KEY)
        });
        let result = wait(fiber, Some(deadline));
        assert_eq!(join(mover), usize::from(result.is_ok()));
        assert_eq!(wake(KEY) + wake(OTHER_KEY), 0);
        join(timer);
    });
}
