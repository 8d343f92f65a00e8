//! The blocking loop against a descriptor's events, and against its being closed or replaced.

use std::cell::Cell;

use super::{explore, join, spawn};
use crate::fiber::{Current, Fiber};
use crate::io::facts::Epoch;
use crate::io::{self, Descriptor, Event, Kind, Transfer, closing, tracking};
use crate::outcome::{CannotPark, Errno, Error, Interrupted, Outcome, Restart};
use crate::scheduler::{Reactor, Scheduler, placement};
use crate::stand_ins::leak;
use crate::stand_ins::sockets::Sockets;
use crate::sys::own_fd::HIDDEN;

const FD: i32 = 0;
/// The socket that `FD` names at first, and the one that takes its number.
const OLD: usize = 0;
const NEW: usize = 1;
const BUFFER: usize = 8;

/// Explores `model` with `FD` open and one worker in its poller.
fn with_socket(preemptions: usize, model: fn(&'static Sockets)) {
    explore(preemptions, move || {
        let (sockets, scheduler, is_over) = (Sockets::get(), io::new_scheduler(1), leak(Cell::new(false)));
        scheduler.start_polling().unwrap();
        open(OLD);
        let worker = &scheduler.workers()[0];
        let poller = spawn(|| {
            while !is_over.get() {
                worker.reactor.idle(worker, None);
            }
        });
        model(sockets);
        loom::stop_exploring();
        is_over.set(true);
        worker.reactor.tickle();
        join(poller);
        assert_eq!(sockets.socket(HIDDEN), Err(Errno::BADF), "a hidden duplicate outlived its waiters");
    });
}

/// A bound fiber, whose descriptors the worker polls.
fn member() -> Current {
    let fiber = Fiber::of_thread();
    placement::adopt_scheduler(fiber, Scheduler::all().next().unwrap());
    fiber
}

fn open(socket: usize) {
    Sockets::get().assign(FD, Some(socket));
    tracking::made(FD, Kind::Tcp, false, Epoch::now());
}

/// A blocking `read`, whose tries must all be on one socket.
fn read(fiber: Current) -> Outcome {
    let transfer = Transfer { capacity: Some(BUFFER), ..Transfer::once(Event::Read) };
    let mut first = None;
    Descriptor::get(fiber, FD).ok_or(Errno::BADF)?.block_on(transfer, |fd, _| {
        let result = Sockets::get().read(fd, BUFFER);
        let socket = result.map(|(socket, _)| socket);
        assert_eq!(*first.get_or_insert(socket), socket, "a retry was on another file");
        Ok(result?.1?)
    })
}

fn reader() -> loom::thread::JoinHandle<Outcome> {
    let fiber = member();
    spawn(move || read(fiber))
}

/// The errors are those of a call that had not begun to wait, which the gate or the kernel then takes over.
fn assert_read_or_came_late(result: Outcome) {
    assert!(
        matches!(result, Ok(1) | Err(Error(Errno::BADF) | Interrupted(Restart::Always) | CannotPark)),
        "{result:?}"
    );
}

#[test]
fn a_reader_misses_no_edge() {
    with_socket(3, |sockets| {
        let fiber = member();
        let peer = spawn(|| (0..2).for_each(|_| sockets.receive(OLD, 1, false)));
        let mut total = 0;
        while total < 2 {
            total += read(fiber).unwrap();
        }
        join(peer);
    });
}

#[test]
fn two_readers_both_see_the_last_byte_or_the_end() {
    with_socket(3, |sockets| {
        let readers = [reader(), reader()];
        sockets.receive(OLD, 1, true);
        assert_eq!(readers.map(join).into_iter().sum::<Outcome>(), Ok(1));
    });
}

#[test]
fn a_blocked_read_outlives_close_and_keeps_its_file() {
    with_socket(3, |sockets| {
        let reader = reader();
        let peer = spawn(|| sockets.receive(OLD, 1, false));
        closing::during(FD, FD, || sockets.assign(FD, None));
        sockets.receive(NEW, 1, false);
        open(NEW);
        assert_read_or_came_late(join(reader));
        join(peer);
    });
}

#[test]
fn a_read_that_starts_during_dup2_is_woken() {
    with_socket(3, |sockets| {
        let reader = reader();
        closing::during(FD, FD, || sockets.assign(FD, Some(NEW)));
        tracking::appeared(FD);
        [OLD, NEW].into_iter().for_each(|socket| sockets.receive(socket, 1, false));
        assert_read_or_came_late(join(reader));
    });
}
