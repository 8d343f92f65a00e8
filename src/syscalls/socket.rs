//! `accept`, `connect` and socket options.

use libc::{SOCK_CLOEXEC, SOCK_NONBLOCK};

use super::{Call, descriptor};
use crate::io::facts::Epoch;
use crate::io::{Descriptor, Event, IoManager, Kind, Transfer, cork, poll_one, tracking};
use crate::outcome::{CannotPark, Error, Outcome};
use crate::sys::{Errno, Sysno, user};

pub fn accept(call: &mut Call) -> Outcome {
    if !descriptor::is_tracked(call) {
        return call.forward();
    }
    let flags = if call.is(Sysno::accept4) { call.int(3) } else { 0 };
    let mut epoch = Epoch::now();
    let Some(listener) = call.descriptor().or_else(|| Descriptor::get(call.fiber, call.int(0))) else {
        return call.forward();
    };
    let never_waits = || {
        flags & !(SOCK_CLOEXEC | SOCK_NONBLOCK) != 0
            || listener.cached_nonblocking() == Some(true)
            || !listener.is_listener()
    };
    let accepted = if call.is_bound() || never_waits() {
        call.forward()?
    } else if !listener.kind().is_socket() {
        call.slow()?
    } else {
        // There is no flag for not blocking, and the listener's own flags may be another process's too.
        listener.block_on(Transfer::once(Event::Read), |fd, _| {
            epoch = Epoch::now();
            listener.as_only_acceptor(|| {
                if poll_one(fd, libc::POLLIN) == 0 {
                    Err(Error(Errno::AGAIN))
                } else {
                    call.forward_with(0, fd as usize)
                }
            })
        })?
    };
    // An option that made the listener opaque may be inherited or not.
    let kind = if listener.kind().is_socket() { listener.kind() } else { Kind::Unknown };
    tracking::made(accepted as i32, kind, flags & SOCK_NONBLOCK != 0, epoch);
    Ok(accepted)
}

pub fn connect(call: &mut Call) -> Outcome {
    let Some(socket) = call.descriptor() else { return call.forward() };
    let is_local = user::read::<u16>(call.arguments[1]) == Ok(libc::AF_UNIX as u16);
    let has_handshake = matches!(socket.kind(), Kind::Tcp | Kind::Stream)
        || socket.kind().is_opaque()
        || (is_local && socket.kind().is_socket());
    if !has_handshake || socket.is_nonblocking()? {
        return call.forward();
    } else if socket.kind().is_opaque() {
        return Err(CannotPark);
    }
    // Calling again is how a connection is finished, and how its error is collected.
    let mut at_timeout = None;
    let result =
        socket.block_on(Transfer { is_exclusive: false, ..Transfer::once(Event::Write) }, |fd, _| {
            let [_, address, length, ..] = call.arguments;
            match socket.without_blocking(fd, || {
                call.at_once(Sysno::connect, [fd as usize, address, length, 0, 0, 0])
            }) {
                Err(error @ Error(Errno::INPROGRESS | Errno::ALREADY)) => {
                    at_timeout.get_or_insert(error);
                    Err(Error(Errno::AGAIN))
                }
                // A Unix listener's backlog is full, and nothing reports when it has room.
                Err(Error(Errno::AGAIN)) => Err(CannotPark),
                result => result,
            }
        });
    result.map_err(|error| at_timeout.filter(|_| error == Error(Errno::AGAIN)).unwrap_or(error))
}

/// A Unix socket that is full does not become writable when it is shut down.
pub fn shutdown(call: &mut Call) -> Outcome {
    call.forward()?;
    IoManager::cancel_event(call.int(0), Event::Write);
    Ok(0)
}

pub fn setsockopt(call: &mut Call) -> Outcome {
    const SO_TIMESTAMPING_NEW: i32 = 65;
    const SO_RCVTIMEO_NEW: i32 = 66;
    const SO_SNDTIMEO_NEW: i32 = 67;
    let (fd, value) = (call.int(0), call.arguments[3]);
    if !descriptor::is_tracked(call) {
        return call.forward();
    }
    let (result, kind) = match (call.int(1), call.int(2)) {
        (libc::SOL_SOCKET, libc::SO_RCVTIMEO | libc::SO_SNDTIMEO | SO_RCVTIMEO_NEW | SO_SNDTIMEO_NEW) => {
            // A negative timeout means no waiting, and reads back as none.
            let is_negative = user::read::<i64>(value).is_ok_and(|seconds| seconds < 0);
            (tracking::changing_timeouts(fd, || call.forward())?, is_negative.then_some(Kind::UnusualSocket))
        }
        (libc::SOL_SOCKET, libc::SO_RCVLOWAT | libc::SO_TIMESTAMPING | SO_TIMESTAMPING_NEW)
        | (libc::IPPROTO_TCP, libc::TCP_ULP | libc::TCP_FASTOPEN_CONNECT) => {
            (call.forward()?, Some(Kind::Unknown))
        }
        (libc::IPPROTO_TCP, libc::TCP_CORK) => {
            cork::push_socket(fd);
            (tracking::apart_from_runtime(fd, || call.forward())?, None)
        }
        _ => (call.forward()?, None),
    };
    if let Some(kind) = kind {
        tracking::change_kind(fd, kind);
    }
    Ok(result)
}
