//! `read`, `write` and their relatives.

use rustix::fs::OFlags;

use super::vector::Buffers;
use super::{Call, message, proc_files};
use crate::io::{Descriptor, Event, Kind, Transfer, cork, poll_one};
use crate::outcome::{CannotPark, Error, Outcome};
use crate::scheduler::{self, placement};
use crate::signal::mask;
use crate::sys::{self, Errno, Sysno};

/// A transfer this large takes long enough, even from the page cache, to be worth giving the worker away.
const LONG_FILE_TRANSFER: usize = 1 << 20;

fn buffers(call: &Call) -> Buffers {
    let [_, address, size, ..] = call.arguments;
    let is_flat =
        [Sysno::read, Sysno::write, Sysno::pread64, Sysno::pwrite64].into_iter().any(|flat| call.is(flat));
    if is_flat {
        Buffers::Flat { address, length: size }
    } else {
        Buffers::Scattered { segments: address, count: size }
    }
}

/// Whether a `preadv2` or `pwritev2` differs from `readv` or `writev`.
fn has_offset_or_flags(call: &Call) -> bool {
    (call.is(Sysno::preadv2) || call.is(Sysno::pwritev2))
        && (call.arguments[3] != usize::MAX || call.int(5) != 0)
}

pub fn is_long(call: &Call) -> bool {
    buffers(call).length() >= Some(LONG_FILE_TRANSFER)
}

/// Makes a transfer that waits for nobody.
fn on_file(call: &mut Call, transfer: fn(&mut Call) -> Outcome) -> Outcome {
    if is_long(call) { call.slowly(transfer) } else { transfer(call) }
}

/// Leaves any waiting to the kernel.
#[inline]
pub fn read_in_kernel(call: &mut Call) -> Outcome {
    proc_files::read(call, buffers(call))
}

#[inline]
fn write_in_kernel(call: &mut Call) -> Outcome {
    proc_files::write(call, buffers(call))
}

pub fn read(call: &mut Call) -> Outcome {
    let Some(descriptor) = call.descriptor() else { return read_in_kernel(call) };
    if descriptor.kind() != Kind::File {
        cork::end_burst(call.fiber);
    }
    let buffers = buffers(call);
    let Some(length) = buffers.length().filter(|_| !has_offset_or_flags(call)) else {
        return on_file(call, read_in_kernel);
    };
    let transfer = Transfer { capacity: Some(length), ..Transfer::once(Event::Read) };
    match descriptor.kind() {
        Kind::Tcp | Kind::Stream | Kind::Datagram => {
            descriptor.block_on(transfer, |fd, _| message::attempt(call, fd, Event::Read, buffers, 0, 0))
        }
        Kind::Pipe | Kind::Counter => descriptor.block_on(transfer, |fd, _| {
            without_waiting(call, &descriptor, fd, Sysno::preadv2, buffers, 0)
                .unwrap_or_else(|| read_if_ready(call, &descriptor, fd, buffers))
        }),
        Kind::Signals => {
            placement::pin(call.fiber, Sysno::signalfd4);
            call.forward()
        }
        Kind::Terminal => mask::with_job_control(call.fiber, || call.slow()),
        kind if kind.is_opaque() && descriptor.is_nonblocking() == Ok(false) => Err(CannotPark),
        _ => on_file(call, read_in_kernel),
    }
}

pub fn write(call: &mut Call) -> Outcome {
    let Some(descriptor) = call.descriptor() else { return write_in_kernel(call) };
    let buffers = buffers(call);
    let Some(length) = buffers.length().filter(|_| !has_offset_or_flags(call)) else {
        cork::end_burst(call.fiber);
        return on_file(call, write_in_kernel);
    };
    if !descriptor.kind().is_socket() {
        cork::end_burst(call.fiber);
    }
    let transfer = Transfer::whole(Event::Write, length);
    match descriptor.kind() {
        Kind::Tcp | Kind::Stream | Kind::Datagram => {
            let transfer = Transfer { is_exclusive: descriptor.kind() != Kind::Datagram, ..transfer };
            let attempt =
                |fd, done| message::attempt(call, fd, Event::Write, buffers, done, cork::flags(call.fiber));
            descriptor.sending(Some(call.site()), || descriptor.block_on(transfer, attempt), |_| true)
        }
        Kind::Pipe => descriptor.block_on(transfer, |fd, done| {
            without_waiting(call, &descriptor, fd, Sysno::pwritev2, buffers, done)
                .unwrap_or_else(|| write_to_old_pipe(call, &descriptor, fd, buffers, done))
        }),
        Kind::Terminal => mask::with_job_control(call.fiber, || call.slow()),
        kind if kind.is_opaque() && descriptor.is_nonblocking() == Ok(false) => Err(CannotPark),
        _ => on_file(call, write_in_kernel),
    }
}

/// `None` if the descriptor has no way to be asked not to block.
fn without_waiting(
    call: &Call,
    descriptor: &Descriptor,
    fd: i32,
    how: Sysno,
    buffers: Buffers,
    done: usize,
) -> Option<Outcome> {
    if descriptor.refuses_nowait() {
        return None;
    }
    let current_position = usize::MAX;
    let attempt = |segments, count| {
        call.at_once(how, [fd as usize, segments, count, current_position, 0, libc::RWF_NOWAIT as usize])
    };
    match buffers.after(done, attempt) {
        Err(Error(Errno::OPNOTSUPP | Errno::NOSYS | Errno::PERM)) => {
            descriptor.note_refuses_nowait();
            None
        }
        result => Some(result),
    }
}

/// Before Linux 6.4 a pipe has no flag for a single write that does not block.
fn write_to_old_pipe(call: &Call, pipe: &Descriptor, fd: i32, buffers: Buffers, done: usize) -> Outcome {
    let fits = || buffers.length() <= Some(libc::PIPE_BUF) && poll_one(fd, libc::POLLOUT) != 0;
    if done == 0 && (fits() || pipe.is_nonblocking()?) {
        return call.forward_with(0, fd as usize);
    }
    let arguments = |segments, count| [fd as usize, segments, count, 0, 0, 0];
    let attempt =
        || buffers.after(done, |segments, count| call.at_once(Sysno::writev, arguments(segments, count)));
    match pipe.without_blocking(fd, attempt) {
        // The pipe has been shared since the call began, so the rest must wait in the kernel.
        Err(CannotPark) if done > 0 => {
            scheduler::give_worker_away(call.fiber);
            let writev = Sysno::writev.id() as usize;
            buffers.after(done, |segments, count| call.forward_as(writev, arguments(segments, count)))
        }
        outcome => outcome,
    }
}

/// If another reader wins the race after the poll, the call blocks and the monitor steps in.
fn read_if_ready(call: &Call, descriptor: &Descriptor, fd: i32, buffers: Buffers) -> Outcome {
    let flags = rustix::fs::fcntl_getfl(sys::borrow(fd)?)?;
    let is_too_short = descriptor.kind() == Kind::Counter && buffers.length() < Some(size_of::<u64>());
    if flags.intersects(OFlags::NONBLOCK | OFlags::WRONLY) || is_too_short || poll_one(fd, libc::POLLIN) != 0
    {
        call.forward_with(0, fd as usize)
    } else if descriptor.kind() == Kind::Pipe && !flags.contains(OFlags::RDWR) {
        // A FIFO that never had a writer is at its end, though `poll` does not say so.
        buffers.after(0, |segments, count| {
            call.at_once(
                Sysno::vmsplice,
                [fd as usize, segments, count, libc::SPLICE_F_NONBLOCK as usize, 0, 0],
            )
        })
    } else {
        Err(Error(Errno::AGAIN))
    }
}

pub fn sendfile(call: &mut Call) -> Outcome {
    let Some(socket) = call.descriptor() else { return call.forward() };
    let [_, source, offset, count, ..] = call.arguments;
    let send = || match (Buffers::Flat { address: 0, length: count }).length() {
        Some(wanted) if matches!(socket.kind(), Kind::Tcp | Kind::Stream) && !socket.is_nonblocking()? => {
            socket.block_on(Transfer::whole(Event::Write, wanted), |fd, done| {
                socket.without_blocking(fd, || {
                    call.at_once(Sysno::sendfile, [fd as usize, source, offset, wanted - done, 0, 0])
                })
            })
        }
        Some(_) if !socket.kind().is_socket() => Err(CannotPark),
        _ => call.forward(),
    };
    // The kernel pushes only with the last byte that was asked for.
    socket.sending(None, send, |sent| sent == count && sent != 0)
}
