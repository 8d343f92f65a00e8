//! The signal calls.

use super::{Call, identity};
use crate::arch::signal_frame::{AltStack, SignalInfo};
use crate::fiber::registry;
use crate::io::{Kind, tracking};
use crate::outcome::{Error, Outcome};
use crate::scheduler::{Carrier, placement};
use crate::signal::actions::{self, Action};
use crate::signal::{self, Awaited, alt_stack, mask, process};
use crate::sys::signals::{self, ALL, ALWAYS_OPEN, KICK, LAST, SET_SIZE, SignalSet, bit};
use crate::sys::{self, Errno, Sysno, user};
use crate::thread::{self, Creation};

/// Reads a mask argument, which may be null.
pub fn read_mask(address: usize, size: usize) -> Outcome<Option<SignalSet>> {
    if address != 0 && size != SET_SIZE {
        Err(Error(Errno::INVAL))
    } else {
        Ok(user::read_optional(address)?)
    }
}

pub fn sigaction(call: &mut Call) -> Outcome {
    let ([_, new_at, old_at, size, ..], signal) = (call.arguments, call.int(0));
    if size != SET_SIZE {
        return Err(Error(Errno::INVAL));
    }
    let old = match user::read_optional::<Action>(new_at)? {
        _ if !(1..=LAST).contains(&signal) => return Err(Error(Errno::INVAL)),
        Some(new) => actions::set(signal, new)?,
        None => actions::get(signal),
    };
    user::write_optional(old_at, &old)?;
    Ok(0)
}

#[inline(always)]
pub fn sigprocmask(call: &mut Call) -> Outcome {
    let (fiber, [how, set_at, old_at, size, ..]) = (call.fiber, call.arguments);
    if size != SET_SIZE {
        return Err(Error(Errno::INVAL));
    }
    let old = fiber.signal_mask();
    if let Some(set) = user::read_optional::<SignalSet>(set_at)? {
        let new = match how as i32 {
            libc::SIG_BLOCK => old | set,
            libc::SIG_UNBLOCK => old & !set,
            libc::SIG_SETMASK => set,
            _ => return Err(Error(Errno::INVAL)),
        };
        mask::set(fiber, new, Creation::of(&fiber).is_some())?;
        // glibc blocks every signal round the `clone` of a new thread, and the main thread cannot leave then.
        if fiber.is_bound() && old == ALL && Creation::of(&fiber).is_some() {
            thread::consider_roaming(fiber);
        }
    }
    user::write_optional(old_at, &old)?;
    Ok(0)
}

pub fn sigpending(call: &mut Call) -> Outcome {
    let pending = (process::pending() | call.fiber.pending.set()) & call.fiber.signal_mask();
    user::write_slice(
        call.arguments[0],
        pending.to_ne_bytes().get(..call.arguments[1]).ok_or(Errno::INVAL)?,
    )?;
    Ok(0)
}

pub fn sigaltstack(call: &mut Call) -> Outcome {
    let sp = call.frame.registers.sp;
    let old = alt_stack::get(call.fiber, sp);
    if let Some(new) = user::read_optional::<AltStack>(call.arguments[0])? {
        alt_stack::set(call.fiber, sp, new)?;
    }
    user::write_optional(call.arguments[1], &old)?;
    Ok(0)
}

pub fn sigtimedwait(call: &mut Call) -> Outcome {
    let [set_at, info_at, _, size, ..] = call.arguments;
    let set = read_mask(set_at, size)?.ok_or(Errno::FAULT)?;
    // The kernel would give it kicks too.
    let without_kicks = set & !bit(KICK);
    match signal::await_one(call.fiber, set, || call.forward_with(0, &raw const without_kicks as usize))? {
        Awaited::ByKernel(signal) => Ok(signal),
        Awaited::Held(info) => {
            user::write_optional(info_at, &info)?;
            Ok(info.signal as usize)
        }
    }
}

pub fn signalfd(call: &mut Call) -> Outcome {
    tracking::expect_signalfds();
    let fd = call.forward()?;
    tracking::change_kind(fd as i32, Kind::Signals);
    Ok(fd)
}

fn id_argument(call: &Call) -> usize {
    usize::from(!call.is(Sysno::tkill))
}

pub fn is_for_caller(call: &Call) -> bool {
    call.int(id_argument(call)) == call.fiber.id()
}

/// What the receiver is told of a signal for `target`: `code` and the sender, unless argument `given` has the details.
fn details(
    call: &Call,
    pid: i32,
    signal: i32,
    code: i32,
    given: Option<usize>,
    target: i32,
) -> Outcome<SignalInfo> {
    let Some(index) = given else {
        return Ok(SignalInfo::new(signal, code, pid as u32, rustix::process::getuid().as_raw()));
    };
    let mut info = user::read::<SignalInfo>(call.arguments[index])?;
    if (info.code >= 0 || info.code == libc::SI_TKILL) && target != call.fiber.id() {
        return Err(Error(Errno::PERM));
    }
    info.signal = signal;
    Ok(info)
}

pub fn to_thread(call: &mut Call) -> Outcome {
    let pid = sys::getpid();
    let id_at = id_argument(call);
    let (id, signal) = (call.int(id_at), call.int(id_at + 1));
    if id_at == 1 && call.int(0) != pid {
        return call.forward_with(id_at, thread::foreign_tid(call.int(0), id) as usize);
    } else if !(0..=LAST).contains(&signal) {
        return if registry::peek(id).is_some() { Err(Error(Errno::INVAL)) } else { call.forward() };
    }
    let info =
        details(call, pid, signal, libc::SI_TKILL, call.is(Sysno::rt_tgsigqueueinfo).then_some(3), id)?;
    // Through the kernel, the trampoline could not tell it from one that `sigqueue` sent to the process.
    let is_ambiguous = signal != 0 && ALWAYS_OPEN & bit(signal) != 0 && info.code == libc::SI_QUEUE;
    let is_setxid = signal == KICK && !call.is_raw();
    let sent = registry::with(id, |target| match (target.own_tid().filter(|_| !is_ambiguous), signal) {
        (Some(tid), _) => {
            if is_setxid {
                target.expect_setxid();
            }
            call.forward_with(id_at, tid as usize)?;
            // Its home would call it back too, but only after it might have run on.
            if signal != 0 && target.is_roaming() {
                placement::recall_main();
            }
            Ok(0)
        }
        (None, 0) => Ok(0),
        // glibc then leaves the thread out of a change of credentials, which its carrier makes instead.
        (None, _) if is_setxid => Err(Error(Errno::SRCH)),
        (None, libc::SIGKILL | libc::SIGSTOP) => {
            call.at_once(Sysno::kill, [pid as usize, signal as usize, 0, 0, 0, 0])
        }
        (None, _) => signal::send(target, info, call.fiber).map(|()| 0).map_err(Error),
    });
    sent.unwrap_or_else(|| call.forward())
}

/// A signal to oneself must be delivered before the call returns, if no other thread takes it.
pub fn to_process(call: &mut Call) -> Outcome {
    let target =
        if call.is(Sysno::pidfd_send_signal) { call.int(0) } else { identity::process_for(call.int(0)) };
    let signal = call.int(1);
    let is_open_on_workers = !call.is(Sysno::pidfd_send_signal)
        && (1..=LAST).contains(&signal)
        && signals::open_on_workers() & bit(signal) != 0
        && target == sys::getpid();
    if is_open_on_workers && Carrier::count() > 1 {
        // Through the kernel it could still be on its way through a shared carrier when the call returns.
        process::hold(details(
            call,
            target,
            signal,
            libc::SI_USER,
            call.is(Sysno::rt_sigqueueinfo).then_some(2),
            call.int(0),
        )?);
    } else {
        call.forward_with(0, target as usize)?;
    }
    if signal != 0 {
        process::route_from(call.fiber);
    }
    Ok(0)
}
