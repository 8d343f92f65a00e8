//! Fibers.

use std::ffi::CStr;

use libc::{c_char, c_int, c_void};
use runtime::fiber::registry;
use runtime::scheduler;

use super::{call, call_inside, eastio_callback_t, eastio_iomanager_t, handle, lane, required};
use crate::api::Callback;
use crate::api::caller::Caller;
use crate::api::fibers::{self, Shape, State};

/// A handle. It goes stale when the fiber has ended and has been joined or detached. Only spawned
/// fibers can be joined; a callback's fiber ends when the callback returns.
pub struct eastio_fiber_t;

#[repr(C)]
pub enum eastio_fiber_state_t {
    EASTIO_FIBER_READY,
    EASTIO_FIBER_RUNNING,
    /// In eastio_fiber_hold, or in a call that blocks.
    EASTIO_FIBER_PARKED,
    EASTIO_FIBER_FINISHED,
}

/// Starts a fiber, which is a thread to libc, on `worker`. A `stack_size` of 0 is the default for threads.
/// `name` may be NULL, and its first 15 bytes are copied. `*result` is set before the fiber starts,
/// and must be joined or detached; with a NULL `result` the fiber is detached.
/// Errors: EINVAL for a stack that is too small; EAGAIN.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eastio_fiber_spawn(
    iomanager: *mut eastio_iomanager_t,
    worker: c_int,
    callback: eastio_callback_t,
    argument: *mut c_void,
    stack_size: usize,
    name: *const c_char,
    result: *mut *mut eastio_fiber_t,
) -> c_int {
    // SAFETY: the header asks for a string.
    let name = if name.is_null() { c"" } else { unsafe { CStr::from_ptr(name) } };
    let announce = |id| {
        // SAFETY: the header asks for a place to write to.
        if let Some(result) = unsafe { result.as_mut() } {
            *result = handle(id);
        }
    };
    call(|me| {
        let callback = required(Callback::new(callback, argument))?;
        fibers::spawn(
            me,
            |fiber| lane(iomanager, fiber, worker),
            callback,
            name.to_bytes(),
            Shape { stack_size, is_detached: result.is_null() },
            announce,
        )
    })
}

/// Waits for the fiber to end. Errors: EDEADLK for the caller's own; EINVAL if it cannot be joined.
#[unsafe(no_mangle)]
pub extern "C" fn eastio_fiber_join(fiber: *mut eastio_fiber_t) -> c_int {
    call(|me| fibers::join(me, fiber as u64))
}

/// Lets the fiber end with no join. Errors: EINVAL if it cannot be joined.
#[unsafe(no_mangle)]
pub extern "C" fn eastio_fiber_detach(fiber: *mut eastio_fiber_t) -> c_int {
    call(|me| fibers::detach(me, fiber as u64))
}

/// The caller's handle, for any thread. It need not be freed. NULL if there is no memory.
#[unsafe(no_mangle)]
pub extern "C" fn eastio_fiber_current() -> *mut eastio_fiber_t {
    handle(Caller::prepared(fibers::current).unwrap_or(0))
}

/// A number that no other fiber has. 0 for NULL or a stale handle.
#[unsafe(no_mangle)]
pub extern "C" fn eastio_fiber_id(fiber: *mut eastio_fiber_t) -> u64 {
    fibers::RECORDS.peek(fiber as u64).map_or(0, |_| fiber as u64)
}

/// What the fiber is doing. On kernel threads, only this header's waits show as parked.
#[unsafe(no_mangle)]
pub extern "C" fn eastio_fiber_state(
    fiber: *mut eastio_fiber_t,
    result: Option<&mut eastio_fiber_state_t>,
) -> c_int {
    use eastio_fiber_state_t::*;
    call(|me| {
        *required(result)? = match me.enter(|_| fibers::state(fiber as u64))? {
            State::Ready => EASTIO_FIBER_READY,
            State::Running => EASTIO_FIBER_RUNNING,
            State::Parked => EASTIO_FIBER_PARKED,
            State::Finished => EASTIO_FIBER_FINISHED,
        };
        Ok(())
    })
}

/// How many fibers there are, with the program's own threads and those that wait to run callbacks.
#[unsafe(no_mangle)]
pub extern "C" fn eastio_fiber_count() -> usize {
    Caller::prepared(|_| Ok(registry::count())).unwrap_or(0)
}

/// Lets other ready work run. The caller stays ready.
#[unsafe(no_mangle)]
pub extern "C" fn eastio_fiber_yield() -> c_int {
    call(|me| {
        // A return that follows a switch is mispredicted, so there should be no frame to return through.
        #[allow(clippy::redundant_closure, reason = "a function would be called through a shim")]
        let has_yielded = me.has_gate()
            && me.enter(
                #[inline(always)]
                |fiber| scheduler::yield_now(fiber),
            );
        if !has_yielded {
            // SAFETY: it has no arguments.
            me.pausing(|| unsafe { libc::sched_yield() });
        }
        Ok(())
    })
}

/// Parks the caller until eastio_schedule_fiber. It returns at once if that came first.
#[unsafe(no_mangle)]
pub extern "C" fn eastio_fiber_hold() -> c_int {
    call(fibers::hold)
}

/// Ends the fiber's eastio_fiber_hold, or its next. Several calls before one hold count as one.
/// Errors: ESRCH if the fiber has finished.
#[unsafe(no_mangle)]
pub extern "C" fn eastio_schedule_fiber(fiber: *mut eastio_fiber_t) -> c_int {
    call_inside(|caller| fibers::release(fiber as u64, caller))
}
