//! The signal calls.

use super::{Call, identity};
use crate::arch::signal_frame::{AltStack, SignalInfo};
use crate::fiber::{Fiber, registry};
use crate::io::{Kind, lifecycle};
use crate::scheduler::roaming;
use crate::signal::actions::{self, Action};
use crate::signal::{self, alt_stack, binding, mask, process};
use crate::sync::Relaxed;
use crate::sys::signals::{ALL, KICK, LAST, SET_SIZE, SignalSet, bit};
use crate::sys::{self, Errno, Result, Sysno, user};
use crate::thread::{self, Birth};

/// Reads a mask argument, which may be null.
pub fn read_mask(address: usize, size: usize) -> Result<Option<SignalSet>> {
    if address != 0 && size != SET_SIZE { Err(Errno::EINVAL) } else { user::read_optional(address) }
}

pub fn sigaction(call: &mut Call) -> Result<usize> {
    let ([_, new_at, old_at, size, ..], signal) = (call.arguments, call.int(0));
    if size != SET_SIZE {
        return Err(Errno::EINVAL);
    }
    let old = match user::read_optional::<Action>(new_at)? {
        _ if !(1..=LAST).contains(&signal) => return Err(Errno::EINVAL),
        Some(new) => actions::set(signal, new)?,
        None => actions::get(signal),
    };
    user::write_optional(old_at, &old).map(|()| 0)
}

pub fn sigprocmask(call: &mut Call) -> Result<usize> {
    let ends_thread_creation = Birth::of(call.fiber).is_some() && call.fiber.signal_mask.load(Relaxed) == ALL;
    let result = change_mask(call.fiber, call.arguments)?;
    if ends_thread_creation {
        thread::consider_roaming(call.fiber);
    }
    Ok(result)
}

#[inline(always)]
pub fn change_mask(fiber: &'static Fiber, [how, set_at, old_at, size, ..]: [usize; 6]) -> Result<usize> {
    if size != SET_SIZE {
        return Err(Errno::EINVAL);
    }
    let old = fiber.signal_mask.load(Relaxed);
    if let Some(set) = user::read_optional::<SignalSet>(set_at)? {
        let new = match how as i32 {
            libc::SIG_BLOCK => old | set,
            libc::SIG_UNBLOCK => old & !set,
            libc::SIG_SETMASK => set,
            _ => return Err(Errno::EINVAL),
        };
        mask::set(fiber, new)?;
    }
    user::write_optional(old_at, &old).map(|()| 0)
}

pub fn sigpending(call: &mut Call) -> Result<usize> {
    roaming::go_home(call.fiber);
    let pending = (process::pending() | call.fiber.pending.set()) & call.fiber.signal_mask.load(Relaxed);
    user::write_slice(call.arguments[0], pending.to_ne_bytes().get(..call.arguments[1]).ok_or(Errno::EINVAL)?)
        .map(|()| 0)
}

pub fn sigaltstack(call: &mut Call) -> Result<usize> {
    let sp = call.frame.registers.sp;
    let old = alt_stack::get(call.fiber, sp);
    if let Some(new) = user::read_optional::<AltStack>(call.arguments[0])? {
        alt_stack::set(call.fiber, sp, new)?;
    }
    user::write_optional(call.arguments[1], &old).map(|()| 0)
}

pub fn sigtimedwait(call: &mut Call) -> Result<usize> {
    let [set_at, info_at, _, size, ..] = call.arguments;
    let set = read_mask(set_at, size)?.ok_or(Errno::EFAULT)? & !bit(KICK);
    binding::pin(call.fiber, Sysno::rt_sigtimedwait);
    // Fault signals are never left pending in the kernel.
    let queued = call.fiber.pending.lock().take(set);
    match queued.or_else(|| process::STRAYS.take(set)) {
        Some(info) => user::write_optional(info_at, &info).map(|()| info.signal as usize),
        None => call.forward_with(0, &raw const set as usize),
    }
}

pub fn signalfd(call: &mut Call) -> Result<usize> {
    lifecycle::expect_signalfds();
    call.pinned().inspect(|&fd| lifecycle::change_kind(fd as i32, Kind::Signals))
}

pub fn to_thread(call: &mut Call) -> Result<usize> {
    let pid = sys::getpid();
    let id_at = usize::from(!call.is(Sysno::tkill));
    let (id, signal) = (call.int(id_at), call.int(id_at + 1));
    if id_at == 1 && call.int(0) != pid {
        return call.forward_with(id_at, thread::foreign_tid(call.int(0), id) as usize);
    } else if !(0..=LAST).contains(&signal) {
        return if registry::peek(id).is_some() { Err(Errno::EINVAL) } else { call.forward() };
    }
    let info = if call.is(Sysno::rt_tgsigqueueinfo) {
        let mut info = user::read::<SignalInfo>(call.arguments[3])?;
        if (info.code >= 0 || info.code == libc::SI_TKILL) && id != call.fiber.id() {
            return Err(Errno::EPERM);
        }
        info.signal = signal;
        info
    } else {
        SignalInfo::new(signal, libc::SI_TKILL, pid as u32, rustix::process::getuid().as_raw())
    };
    if id == call.fiber.id() {
        roaming::go_home(call.fiber);
    }
    let sent = registry::with(id, |target| match (target.own_tid(), signal) {
        (Some(tid), _) => call.forward_with(id_at, tid as usize).inspect(|_| {
            // Its home would call it back too, but only after it might have run on.
            if signal != 0 && roaming::is_away(target) {
                roaming::recall();
            }
        }),
        (None, 0) => Ok(0),
        // glibc then leaves the thread out of a change of credentials, which its carrier makes instead.
        (None, KICK) => Err(Errno::ESRCH),
        (None, libc::SIGKILL | libc::SIGSTOP) => {
            call.at_once(Sysno::kill, [pid as usize, signal as usize, 0, 0, 0, 0])
        }
        (None, _) => signal::send(target, info, call.fiber).map(|()| 0),
    });
    sent.unwrap_or_else(|| call.forward())
}

/// A signal to oneself must be delivered before the call returns, if no other thread takes it.
pub fn to_process(call: &mut Call) -> Result<usize> {
    roaming::go_home(call.fiber);
    let target =
        if call.is(Sysno::pidfd_send_signal) { call.int(0) } else { identity::process_for(call.int(0)) };
    let result = call.forward_with(0, target as usize)?;
    if call.int(1) != 0 {
        process::route_from(call.fiber);
    }
    Ok(result)
}
