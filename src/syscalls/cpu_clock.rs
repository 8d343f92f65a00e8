//! Threads' CPU clocks and usage, and the timers that involve a thread.

use alloc::collections::BTreeMap;

use rustix::time::Timespec;

use super::Call;
use crate::fiber::{Fiber, registry, usage};
use crate::outcome::{Error, Outcome};
use crate::scheduler::{self, placement};

use crate::sync::{GlobalLock, Rank};
use crate::sys::clock;
use crate::sys::{Errno, Sysno, user};

const PER_THREAD: i32 = 4;
const KIND: i32 = 3;

/// The thread whose CPU time each timer counts. An absolute time must be moved to its kernel thread's clock.
static CPU_TIMERS: GlobalLock<{ Rank::CpuTimers as usize }, BTreeMap<i32, i32>> =
    GlobalLock::new(BTreeMap::new());

/// The id of the thread whose CPU clock this is.
fn owner(clock: i32, caller: &Fiber) -> Option<i32> {
    match clock {
        libc::CLOCK_THREAD_CPUTIME_ID => Some(caller.id()),
        ..0 if clock & PER_THREAD != 0 && clock & KIND != KIND => {
            Some(!(clock >> 3)).filter(|&id| id != 0).or(Some(caller.id()))
        }
        _ => None,
    }
}

fn cpu_time(id: i32) -> Option<u64> {
    registry::with(id, |fiber| fiber.cpu.read(fiber.running_on()))
}

pub fn read(call: &mut Call) -> Outcome {
    match owner(call.int(0), &call.fiber).and_then(cpu_time) {
        Some(_) if call.is(Sysno::clock_getres) => {
            call.forward_with(0, libc::CLOCK_THREAD_CPUTIME_ID as usize)
        }
        Some(time) => {
            user::write(call.arguments[1], &clock::to_timespec(time))?;
            Ok(0)
        }
        None => call.forward(),
    }
}

/// `getrusage`.
pub fn usage(call: &mut Call) -> Outcome {
    const WORDS: usize = size_of::<libc::rusage>() / size_of::<u64>();
    let fiber = call.fiber;
    if call.int(0) != libc::RUSAGE_THREAD {
        return call.forward();
    }
    // Only the main thread's own kernel thread can say what it has used there so far.
    if fiber.is_roaming() && registry::with(fiber.id(), |_| fiber.is_measured()) == Some(false) {
        placement::come_home(fiber);
    }
    let (of_carrier, tid) = (usage::of_kernel_thread()?, fiber.carrier().tid());
    let own = registry::with(fiber.id(), |_| fiber.rusage(of_carrier, tid, || fiber.system_time_of_run()));
    // SAFETY: the structure is all integers, with no padding.
    let words = unsafe { core::mem::transmute::<libc::rusage, [u64; WORDS]>(own.unwrap_or(of_carrier)) };
    user::write(call.arguments[1], &words)?;
    Ok(0)
}

/// Binds the thread that a clock belongs to, and returns its id and its kernel thread's clock.
fn real_clock(call: &Call) -> Outcome<(Option<i32>, usize)> {
    let clock = call.int(0);
    let Some(id) = owner(clock, &call.fiber) else { return Ok((None, call.arguments[0])) };
    let tid = placement::pin_thread(call.fiber, id, call.name(), false)?;
    Ok((Some(id), if clock < 0 { !tid << 3 | clock & 7 } else { clock } as usize))
}

/// Turns a time on a fiber's clock into the time from now.
fn make_relative(time: &mut Timespec, id: i32) {
    *time = clock::to_timespec(clock::from_timespec(*time).saturating_sub(cpu_time(id).unwrap_or(0)).max(1));
}

pub fn sleep(call: &mut Call) -> Outcome {
    if owner(call.int(0), &call.fiber) == Some(call.fiber.id()) {
        return Err(Error(Errno::INVAL));
    }
    let (id, clock) = real_clock(call)?;
    scheduler::give_worker_away(call.fiber);
    match (id, clock::read_timespec(call.arguments[2])?) {
        (Some(id), Some(time)) if call.int(1) & libc::TIMER_ABSTIME != 0 => {
            let mut time = clock::to_timespec(time);
            make_relative(&mut time, id);
            call.forward_as(call.number, [clock, 0, &raw const time as usize, 0, 0, 0])
        }
        _ => call.forward_with(0, clock),
    }
}

pub fn timer(call: &mut Call) -> Outcome {
    if call.is(Sysno::timer_create) {
        return create_timer(call);
    }
    let mut timers = CPU_TIMERS.lock();
    let counted = if call.is(Sysno::timer_delete) {
        timers.remove(&call.int(0))
    } else {
        timers.get(&call.int(0)).copied()
    };
    drop(timers);
    let [timer, _, setting_at, old_at, ..] = call.arguments;
    match counted.filter(|_| call.is(Sysno::timer_settime) && call.int(1) & libc::TIMER_ABSTIME != 0) {
        Some(id)
            if clock::read_timespec(setting_at.wrapping_add(size_of::<Timespec>()))?
                .is_some_and(|time| time != 0) =>
        {
            let mut setting = user::read::<[Timespec; 2]>(setting_at)?;
            make_relative(&mut setting[1], id);
            call.forward_as(call.number, [timer, 0, &raw const setting as usize, old_at, 0, 0])
        }
        _ => call.forward(),
    }
}

fn create_timer(call: &Call) -> Outcome {
    const NOTIFY: usize = 3;
    const THREAD: usize = 4;
    let (counted, clock) = real_clock(call)?;
    let mut event = user::read_optional::<[i32; 16]>(call.arguments[1])?;
    if let Some(event) = event.as_mut().filter(|event| event[NOTIFY] & libc::SIGEV_THREAD_ID != 0) {
        event[THREAD] = placement::pin_thread(call.fiber, event[THREAD], Sysno::timer_create, false)?;
    }
    let event_at = event.as_ref().map_or(0, |event| event.as_ptr() as usize);
    let result = call.forward_as(call.number, [clock, event_at, call.arguments[2], 0, 0, 0])?;
    let (timer, mut timers) = (user::read(call.arguments[2])?, CPU_TIMERS.lock());
    timers.remove(&timer);
    timers.extend(counted.map(|id| (timer, id)));
    Ok(result)
}

/// The child of a `fork` has no timers.
pub fn forget_timers() {
    CPU_TIMERS.lock().clear();
}
