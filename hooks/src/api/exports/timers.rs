//! Timers and their guards.

use libc::{c_int, c_void};
use runtime::scheduler::Worker;
use runtime::sys::Errno;
use runtime::sys::clock::{Clock, Deadline};

use super::{
    EASTIO_ANY_WORKER, call, call_inside, eastio_callback_t, eastio_iomanager_t, handle, lane, manager,
    required,
};
use crate::api::timers::{self, Setting};
use crate::api::{Callback, guards};

/// A handle. It goes stale when the timer is cancelled, or when a one-shot timer's callback starts.
pub struct eastio_timer_t;

/// A handle that stands for an object which timers use. It goes stale in eastio_guard_free.
pub struct eastio_guard_t;

fn add(
    iomanager: *mut eastio_iomanager_t,
    callback: Option<Callback>,
    result: *mut *mut eastio_timer_t,
    setting: impl FnOnce(Callback) -> runtime::sys::Result<Setting>,
) -> c_int {
    let announce = |id| {
        // SAFETY: the header asks for a place to write to.
        if let Some(result) = unsafe { result.as_mut() } {
            *result = handle(id);
        }
    };
    call_inside(|fiber| {
        timers::add(
            fiber,
            lane(iomanager, fiber, EASTIO_ANY_WORKER)?,
            setting(required(callback)?)?,
            announce,
        )
    })
}

fn after(callback: Callback, interval: u64, is_recurring: bool, guard: u64) -> Setting {
    Setting { callback, deadline: Deadline::after(interval), interval, is_recurring, guard }
}

/// Schedules `callback` after `nanoseconds`, and if `recurring` at that interval until it is cancelled.
/// `*result` is set before it can fire; `result` may be NULL. A timer need not be freed.
/// Errors: EINVAL for a recurring interval of 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eastio_timer_add(
    iomanager: *mut eastio_iomanager_t,
    nanoseconds: u64,
    recurring: bool,
    callback: eastio_callback_t,
    argument: *mut c_void,
    result: *mut *mut eastio_timer_t,
) -> c_int {
    add(iomanager, Callback::new(callback, argument), result, |callback| {
        Ok(after(callback, nanoseconds, recurring, 0))
    })
}

/// A one-shot eastio_timer_add, for when `clock`, CLOCK_MONOTONIC or CLOCK_REALTIME, shows `nanoseconds`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eastio_timer_add_at(
    iomanager: *mut eastio_iomanager_t,
    clock: c_int,
    nanoseconds: u64,
    callback: eastio_callback_t,
    argument: *mut c_void,
    result: *mut *mut eastio_timer_t,
) -> c_int {
    add(iomanager, Callback::new(callback, argument), result, |callback| {
        let clock = match clock {
            libc::CLOCK_MONOTONIC => Clock::Monotonic,
            libc::CLOCK_REALTIME => Clock::Realtime,
            _ => return Err(Errno::INVAL),
        };
        let deadline = Deadline { clock, at: nanoseconds };
        Ok(Setting { callback, deadline, interval: deadline.remaining(), is_recurring: false, guard: 0 })
    })
}

/// eastio_timer_add, but once `guard` has been freed the timer ends at its next expiry, with no call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eastio_timer_add_conditional(
    iomanager: *mut eastio_iomanager_t,
    nanoseconds: u64,
    recurring: bool,
    guard: *mut eastio_guard_t,
    callback: eastio_callback_t,
    argument: *mut c_void,
    result: *mut *mut eastio_timer_t,
) -> c_int {
    add(iomanager, Callback::new(callback, argument), result, |callback| {
        guards::lock_alive(guard as u64).map(|_| after(callback, nanoseconds, recurring, guard as u64))
    })
}

/// Ends the timer. It does not wait for a recurring timer's callback that is already under way.
#[unsafe(no_mangle)]
pub extern "C" fn eastio_timer_cancel(timer: *mut eastio_timer_t) -> c_int {
    call_inside(|_| timers::cancel(timer as u64))
}

/// Starts the timer's interval again from now.
#[unsafe(no_mangle)]
pub extern "C" fn eastio_timer_refresh(timer: *mut eastio_timer_t) -> c_int {
    call_inside(|_| timers::reset(timer as u64, None, true))
}

/// Changes the interval, counted from now or from when the current one began.
/// Errors: EINVAL for a recurring interval of 0.
#[unsafe(no_mangle)]
pub extern "C" fn eastio_timer_reset(timer: *mut eastio_timer_t, nanoseconds: u64, from_now: bool) -> c_int {
    call_inside(|_| timers::reset(timer as u64, Some(nanoseconds), from_now))
}

/// The nanoseconds until the next timer, or the end of a fiber's sleep or timeout if that is sooner.
/// Errors: ENOENT if there is none.
#[unsafe(no_mangle)]
pub extern "C" fn eastio_timer_next(iomanager: *mut eastio_iomanager_t, result: Option<&mut u64>) -> c_int {
    call(|me| {
        let (manager, result) = (manager(iomanager)?, required(result)?);
        let first =
            || manager.scheduler.workers().iter().filter_map(Worker::next_timer).min().ok_or(Errno::NOENT);
        *result = me
            .enter(|fiber| manager.admit(fiber).and_then(|()| first()))?
            .saturating_sub(Clock::Monotonic.now());
        Ok(())
    })
}

/// Makes a guard. `destructor`, which may be NULL, is called once the guard has been freed and no
/// callback that depends on it is running.
#[unsafe(no_mangle)]
pub extern "C" fn eastio_guard_new(
    destructor: eastio_callback_t,
    argument: *mut c_void,
    result: Option<&mut *mut eastio_guard_t>,
) -> c_int {
    call(|me| {
        let result = required(result)?;
        *result = handle(me.enter(|_| guards::new(Callback::new(destructor, argument)))?);
        Ok(())
    })
}

/// Frees the guard. The destructor runs here, or after the last callback that depends on it.
#[unsafe(no_mangle)]
pub extern "C" fn eastio_guard_free(guard: *mut eastio_guard_t) -> c_int {
    call(|me| guards::free(me, guard as u64))
}
