//! The blocking loop against a descriptor's events, and against its being closed or replaced.

use super::{explore, join, spawn};
use crate::context::{CONTEXTS, Event, FdContext};
use crate::fiber::Fiber;
use crate::lifecycle::{self, Epoch};
use crate::scheduler::WORKER;
use crate::stand_ins::kernel::Kernel;
use crate::sync::Alone;
use crate::sys::own_fd::HIDDEN;
use crate::sys::{Errno, Result};
use crate::{CANNOT_PARK, Kind};
use crate::{blocking::Transfer, descriptor::Descriptor};

const FD: i32 = 0;
/// The socket that `FD` names at first, and the one that takes its number.
const OLD: usize = 0;
const NEW: usize = 1;
const BUFFER: usize = 8;

/// Explores `model` with `FD` open and the worker in its poller.
fn with_socket(model: fn(&'static Kernel)) {
    explore(3, move || {
        let kernel = Kernel::get();
        CONTEXTS.clear(&Alone);
        open(OLD);
        let worker = spawn(|| {
            while let Some((token, events)) = kernel.epoll_wait() {
                FdContext::dispatch(token, events, true, &WORKER);
            }
        });
        model(kernel);
        kernel.halt();
        join(worker);
        assert_eq!(kernel.socket(HIDDEN), Err(Errno::EBADF), "a hidden duplicate outlived its waiters");
    });
}

fn open(socket: usize) {
    Kernel::get().assign(FD, Some(socket));
    lifecycle::made(FD, Kind::Tcp, false, Epoch::now());
}

/// A blocking `read`, whose tries must all be on one socket.
fn read(fiber: &'static Fiber) -> Result<usize> {
    let transfer = Transfer { capacity: Some(BUFFER), ..Transfer::once(Event::Read) };
    let mut first = None;
    Descriptor::get(fiber, FD).ok_or(Errno::EBADF)?.block_on(transfer, |fd, _| {
        let result = Kernel::get().read(fd, BUFFER);
        let socket = result.map(|(socket, _)| socket);
        assert_eq!(*first.get_or_insert(socket), socket, "a retry was on another file");
        result?.1
    })
}

fn reader() -> loom::thread::JoinHandle<Result<usize>> {
    let fiber = Fiber::shared();
    spawn(|| read(fiber))
}

/// The errors are those of a call that had not begun to wait, which the gate or the kernel then takes over.
fn assert_read_or_came_late(result: Result<usize>) {
    assert!(matches!(result, Ok(1) | Err(Errno::EBADF | Errno::ERESTARTNOINTR | CANNOT_PARK)), "{result:?}");
}

#[test]
fn a_reader_misses_no_edge() {
    with_socket(|kernel| {
        let fiber = Fiber::shared();
        let peer = spawn(|| (0..2).for_each(|_| kernel.receive(OLD, 1, false)));
        let mut total = 0;
        while total < 2 {
            total += read(fiber).unwrap();
        }
        join(peer);
    });
}

#[test]
fn two_readers_both_see_the_last_byte_or_the_end() {
    with_socket(|kernel| {
        let readers = [reader(), reader()];
        kernel.receive(OLD, 1, true);
        assert_eq!(readers.map(join).into_iter().sum::<Result<usize>>(), Ok(1));
    });
}

#[test]
fn a_blocked_read_outlives_close_and_keeps_its_file() {
    with_socket(|kernel| {
        let reader = reader();
        let peer = spawn(|| kernel.receive(OLD, 1, false));
        lifecycle::closing(FD, FD, || kernel.assign(FD, None));
        kernel.receive(NEW, 1, false);
        open(NEW);
        assert_read_or_came_late(join(reader));
        join(peer);
    });
}

#[test]
fn a_read_that_starts_during_dup2_is_woken() {
    with_socket(|kernel| {
        let reader = reader();
        lifecycle::closing(FD, FD, || kernel.assign(FD, Some(NEW)));
        lifecycle::appeared(FD);
        [OLD, NEW].into_iter().for_each(|socket| kernel.receive(socket, 1, false));
        assert_read_or_came_late(join(reader));
    });
}
