//! Calls that make, share, change and close descriptors.

use super::Call;
use super::identity::process_for;
use crate::arch::calls::legacy;
use crate::fiber::registry;
use crate::io::facts::{self, Epoch};
use crate::io::{Kind, closing, tracking};
use crate::outcome::{CannotPark, Error, Interrupted, Outcome, Restart};
use crate::scheduler::placement;
use crate::signal::mask;
use crate::sys::{Errno, Sysno, own_fd, user};
use crate::thread;

const F_SETOWN_EX: i32 = 15;
const F_GETOWN_EX: i32 = 16;
const F_OWNER_TID: i32 = 0;
const F_OWNER_PID: i32 = 1;
const FIOSETOWN: libc::Ioctl = 0x8901;
const SIOCSPGRP: libc::Ioctl = 0x8902;

/// Whether the caller's descriptors are the ones that the `FdContext`s describe.
#[inline]
pub fn is_tracked(call: &Call) -> bool {
    !call.fiber.has_private_files()
}

pub fn create(call: &mut Call) -> Outcome {
    let epoch = Epoch::now();
    let result = call.forward()?;
    // Every one of these calls uses the bit of `O_NONBLOCK` for its own flag.
    let (kind, flags, pair) = match Some(call.name()) {
        Some(Sysno::socket) => (Kind::of_socket(call.int(0), call.int(1), call.int(2)), call.int(1), None),
        Some(Sysno::socketpair) => {
            (Kind::of_socket(call.int(0), call.int(1), call.int(2)), call.int(1), Some(3))
        }
        legacy::pipe => (Kind::Pipe, 0, Some(0)),
        Some(Sysno::pipe2) => (Kind::Pipe, call.int(1), Some(0)),
        Some(Sysno::eventfd2 | Sysno::timerfd_create) => (Kind::Counter, call.int(1), None),
        Some(Sysno::inotify_init1) => (Kind::Counter, call.int(0), None),
        legacy::eventfd | legacy::inotify_init => (Kind::Counter, 0, None),
        _ => (Kind::Epoll, 0, None),
    };
    let made = |fd| tracking::made(fd, kind, flags & libc::O_NONBLOCK != 0, epoch);
    match pair {
        _ if !is_tracked(call) => {}
        Some(index) => user::read::<[i32; 2]>(call.arguments[index])?.into_iter().for_each(made),
        None => made(result as i32),
    }
    Ok(result)
}

/// Makes a call that closes descriptors. Once it has reached the kernel it must not be restarted.
fn closing(call: &Call, first: i32, last: i32, arguments: [usize; 6]) -> Outcome {
    let close = || call.at_once(call.name(), arguments);
    let result = if !is_tracked(call) {
        close()
    } else if call.is(Sysno::close) {
        closing::during(first, last, close)
    } else {
        closing::during(first, last, || {
            own_fd::unless_hidden(first, last, close).unwrap_or(Err(Interrupted(Restart::Always)))
        })
    };
    result
        .map_err(|error| if error == Interrupted(Restart::IfUnhandled) { Error(Errno::INTR) } else { error })
}

pub fn close(call: &mut Call) -> Outcome {
    closing(call, call.int(0), call.int(0), call.arguments)
}

pub fn close_range(call: &mut Call) -> Outcome {
    let [first, last, flags] = [0, 1, 2].map(|index| call.arguments[index] as u32);
    if flags & libc::CLOSE_RANGE_UNSHARE != 0 {
        thread::change_inherited_state(call.fiber, Sysno::close_range);
        call.fiber.note_private_files();
    }
    if first > last || first > i32::MAX as u32 || flags & !libc::CLOSE_RANGE_UNSHARE != 0 {
        return call.forward();
    }
    let (mut from, last) = (i64::from(first), i64::from(last.min(i32::MAX as u32)));
    for end in own_fd::hidden_between(from as i32, last as i32).into_iter().map(i64::from).chain([last + 1]) {
        if from < end {
            closing(
                call,
                from as i32,
                (end - 1) as i32,
                [from as usize, end as usize - 1, flags as usize, 0, 0, 0],
            )?;
        }
        from = end + 1;
    }
    Ok(0)
}

fn duplicate(call: &Call) -> Outcome {
    tracking::share(call.int(0));
    let fd = call.forward()?;
    copy_kind(call, fd as i32);
    Ok(fd)
}

/// The process may be this one, so any of its files may now have a duplicate.
pub fn take_from_process(call: &mut Call) -> Outcome {
    facts::share_all();
    call.forward()
}

fn copy_kind(call: &Call, to: i32) {
    if is_tracked(call) {
        tracking::duplicated(call.int(0), to);
    }
}

pub fn dup(call: &mut Call) -> Outcome {
    let (source, target) = (call.int(0), call.int(1));
    if call.is(Sysno::dup) {
        return duplicate(call);
    } else if source == target {
        return if own_fd::is_hidden(target) { Err(Error(Errno::BADF)) } else { call.forward() };
    }
    if own_fd::is_hidden(target) && is_tracked(call) {
        let has_bad_flags = call.is(Sysno::dup3) && call.int(2) & !libc::O_CLOEXEC != 0;
        if has_bad_flags || target as u64 >= own_fd::soft_limit() {
            return call.forward();
        }
        call.at_once(Sysno::fcntl, [source as usize, libc::F_GETFD as usize, 0, 0, 0, 0])?;
        closing::free_hidden_number(target)?;
    }
    tracking::share(source);
    let fd = closing(call, target, target, call.arguments)?;
    copy_kind(call, target);
    Ok(fd)
}

/// Terminals and some other devices make whoever asks for `O_ASYNC` their owner.
fn takes_caller_as_owner(call: &Call) -> bool {
    matches!(tracking::classify(call.fiber, call.int(0)), Kind::Terminal | Kind::Opaque)
}

fn fiber_id_of(tid: i32) -> i32 {
    registry::with(tid, |owner| owner.id()).unwrap_or(tid)
}

pub fn fcntl(call: &mut Call) -> Outcome {
    let (fd, argument) = (call.int(0), call.arguments[2]);
    match call.int(1) {
        libc::F_DUPFD | libc::F_DUPFD_CLOEXEC => duplicate(call),
        libc::F_GETFL => tracking::apart_from_runtime(fd, || call.forward()),
        libc::F_SETFL if call.int(2) & libc::O_ASYNC != 0 && takes_caller_as_owner(call) => {
            placement::pin(call.fiber, Sysno::fcntl);
            tracking::changing_flags(fd, || call.forward())
        }
        // The kernel then signals the calling kernel thread, for as long as that exists.
        libc::F_SETLEASE if call.int(2) != libc::F_UNLCK => call.pinned(),
        libc::F_NOTIFY if argument != 0 => call.pinned(),
        libc::F_SETFL => tracking::changing_flags(fd, || call.forward()),
        libc::F_SETLKW | libc::F_OFD_SETLKW => Err(CannotPark),
        libc::F_SETOWN => call.forward_with(2, process_for(call.int(2)) as usize),
        libc::F_GETOWN => call.forward().map(|tid| fiber_id_of(tid as i32) as usize),
        F_SETOWN_EX => {
            let owner = match user::read::<[i32; 2]>(argument) {
                Ok([F_OWNER_TID, id]) => {
                    [F_OWNER_TID, placement::pin_thread(call.fiber, id, Sysno::fcntl, false)?]
                }
                Ok([F_OWNER_PID, id]) => [F_OWNER_PID, process_for(id)],
                _ => return call.forward(),
            };
            call.forward_with(2, &raw const owner as usize)
        }
        F_GETOWN_EX => {
            let result = call.forward()?;
            if let [kind @ (F_OWNER_TID | F_OWNER_PID), tid] = user::read::<[i32; 2]>(argument)? {
                user::write(argument, &[kind, fiber_id_of(tid)])?;
            }
            Ok(result)
        }
        _ => call.forward(),
    }
}

pub fn ioctl(call: &mut Call) -> Outcome {
    use libc::{
        TCFLSH, TCSBRKP, TCSETS, TCSETS2, TCSETSF, TCSETSF2, TCSETSW2, TIOCCBRK, TIOCSBRK, TIOCSETD,
        TIOCSPGRP,
    };
    match libc::Ioctl::from(call.arguments[1] as u32) {
        libc::FIONBIO => tracking::changing_flags(call.int(0), || call.forward()),
        libc::FIOASYNC if takes_caller_as_owner(call) => call.pinned(),
        FIOSETOWN | SIOCSPGRP => match user::read(call.arguments[2]).map(process_for) {
            Ok(owner) => call.forward_with(2, &raw const owner as usize),
            Err(_) => call.forward(),
        },
        TCSETS..=TCSETSF
        | libc::TCSETA..=TCFLSH
        | TIOCSPGRP
        | TIOCSETD
        | TCSBRKP
        | TIOCSBRK
        | TIOCCBRK
        | TCSETS2
        | TCSETSW2
        | TCSETSF2 => mask::with_job_control(call.fiber, || call.forward()),
        _ => call.forward(),
    }
}
