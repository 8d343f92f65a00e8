//! Calls that wait for time or for a signal.

use super::{Call, cpu_clock, signal};
use crate::arch::calls::legacy;
use crate::outcome::{CannotPark, Interrupted, Outcome, Restart};
use crate::scheduler;
use crate::signal::mask;
use crate::sys::clock::{self, Clock, Deadline};
use crate::sys::{Errno, Sysno, user};
use crate::wait::{self, Stop};

pub fn sleep(call: &mut Call) -> Outcome {
    let (clock, flags, time_at, left_at) = match call.arguments {
        [time_at, left_at, ..] if call.is(Sysno::nanosleep) => (libc::CLOCK_MONOTONIC, 0, time_at, left_at),
        [_, _, time_at, left_at, ..] => (call.int(0), call.int(1), time_at, left_at),
    };
    let is_absolute = flags & libc::TIMER_ABSTIME != 0;
    let clock = match clock {
        _ if clock < 0 => return cpu_clock::sleep(call),
        _ if call.is_bound() => return call.forward(),
        libc::CLOCK_MONOTONIC => Clock::Monotonic,
        libc::CLOCK_REALTIME => Clock::Realtime,
        _ => return Err(CannotPark),
    };
    let time = clock::read_timespec(time_at)?.ok_or(Errno::FAULT)?;
    // Setting the time does not move a relative sleep, whatever its clock.
    let deadline = if is_absolute { Deadline::for_time(clock, time) } else { Deadline::for_timeout(time) };
    if deadline.has_passed() {
        scheduler::yield_now(call.fiber);
    }
    match wait::until(call.fiber, Some(deadline), || false) {
        Err(Stop::Interrupted) if !deadline.has_passed() => {
            if !is_absolute {
                user::write_optional(left_at, &clock::to_timespec(deadline.remaining().min(time)))?;
            }
            Err(Interrupted(Restart::IfUnhandled))
        }
        _ => Ok(0),
    }
}

pub fn pause(call: &mut Call) -> Outcome {
    let mask = if call.is(legacy::pause) {
        None
    } else {
        Some(signal::read_mask(call.arguments[0], call.arguments[1])?.ok_or(Errno::FAULT)?)
    };
    mask::during(call.fiber, mask, || {
        if call.is_bound() {
            return call.forward();
        }
        wait::until(call.fiber, None, || false).map(|()| 0).map_err(|_| Interrupted(Restart::IfUnhandled))
    })
}

/// With no fiber to yield to, the caller may be waiting for another kernel thread.
#[inline(always)]
pub fn sched_yield(call: &mut Call) -> Outcome {
    crate::thread::consider_roaming(call.fiber);
    if scheduler::yield_now(call.fiber) { Ok(0) } else { call.forward() }
}
