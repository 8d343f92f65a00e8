//! IoManagers and tasks.

use std::ffi::CStr;
use std::ptr::null_mut;

use libc::{c_char, c_int, c_uint, c_void};
use runtime::sync::{Relaxed, SeqCst};
use runtime::sys::Errno;

use super::{call, call_inside, eastio_callback_t, eastio_iomanager_t, lane, manager, pointer_to, required};
use crate::api::Callback;
use crate::api::caller::Caller;
use crate::api::lane::{Origin, Task};
use crate::api::manager::{Manager, Plan};
use crate::settings::MOST_WORKERS;

#[repr(C)]
pub struct eastio_task_t {
    pub callback: eastio_callback_t,
    pub argument: *mut c_void,
}

/// Starts an IoManager with `threads` workers, up to 1024, or one for each CPU if it is 0.
/// With `use_caller`, tasks for worker 0 wait until eastio_iomanager_stop, whose caller then runs
/// them. `name` is copied, and may be NULL. Free the result with eastio_iomanager_free.
/// Errors: EAGAIN, EMFILE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eastio_iomanager_new(
    threads: c_uint,
    use_caller: bool,
    name: *const c_char,
    result: Option<&mut *mut eastio_iomanager_t>,
) -> c_int {
    // SAFETY: the header asks for a string.
    let name = if name.is_null() { c"" } else { unsafe { CStr::from_ptr(name) } };
    call(|me| {
        let result = required(result.filter(|_| threads as usize <= MOST_WORKERS))?;
        let workers = Some(threads as usize).filter(|&workers| workers != 0);
        *result = pointer_to(Manager::start(
            me,
            &Plan { workers, uses_caller: use_caller, name, is_default: false },
        )?);
        Ok(())
    })
}

/// Waits until no task, fiber, event, timer or enabled channel is left, and ends the workers.
/// Work may be added meanwhile. Errors: EDEADLK from one of its own tasks or fibers.
#[unsafe(no_mangle)]
pub extern "C" fn eastio_iomanager_stop(iomanager: *mut eastio_iomanager_t) -> c_int {
    call(|me| manager(iomanager)?.stop(me))
}

/// Stops the IoManager, if that has not been done, and gives it up.
/// Errors: EDEADLK as for eastio_iomanager_stop; EINVAL if it has been freed.
#[unsafe(no_mangle)]
pub extern "C" fn eastio_iomanager_free(iomanager: *mut eastio_iomanager_t) -> c_int {
    call(|me| {
        let manager = manager(iomanager)?;
        manager.stop(me).or_else(|error| if error == Errno::SHUTDOWN { Ok(()) } else { Err(error) })?;
        if manager.is_freed.swap(true, SeqCst) { Err(Errno::INVAL) } else { Ok(()) }
    })
}

/// The name, which the IoManager owns. NULL if `iomanager` is NULL or freed.
#[unsafe(no_mangle)]
pub extern "C" fn eastio_iomanager_name(iomanager: *mut eastio_iomanager_t) -> *const c_char {
    let kept = manager(iomanager).ok().filter(|manager| !manager.is_freed.load(Relaxed));
    kept.map_or(std::ptr::null(), |manager| manager.name.as_ptr())
}

/// The number of workers. 0 if `iomanager` is NULL.
#[unsafe(no_mangle)]
pub extern "C" fn eastio_iomanager_workers(iomanager: *mut eastio_iomanager_t) -> c_int {
    manager(iomanager).map_or(0, |manager| manager.workers() as c_int)
}

/// The IoManager whose workers also run the program's own threads. It starts on first use, and again
/// after it has been stopped. It need not be freed. NULL if it cannot start.
#[unsafe(no_mangle)]
pub extern "C" fn eastio_iomanager_default() -> *mut eastio_iomanager_t {
    Caller::prepared(Manager::default).map_or(null_mut(), pointer_to)
}

/// The IoManager of the calling task or fiber. For any other thread, eastio_iomanager_default().
#[unsafe(no_mangle)]
pub extern "C" fn eastio_iomanager_current() -> *mut eastio_iomanager_t {
    Caller::with(Caller::manager).map_or_else(|| eastio_iomanager_default(), pointer_to)
}

/// The worker that the caller is tied to, or EASTIO_ANY_WORKER.
#[unsafe(no_mangle)]
pub extern "C" fn eastio_worker_current() -> c_int {
    Caller::with(|me| me.place.get()?.index).map_or(super::EASTIO_ANY_WORKER, |index| index as c_int)
}

/// Queues a callback. Those tied to one `worker` start in order, and one runs at a time: the next
/// starts when one returns or blocks. `argument` stays the caller's. Errors: ENOMEM.
#[unsafe(no_mangle)]
pub extern "C" fn eastio_schedule(
    iomanager: *mut eastio_iomanager_t,
    worker: c_int,
    callback: eastio_callback_t,
    argument: *mut c_void,
) -> c_int {
    call_inside(|fiber| {
        let task = Task::Call(required(Callback::new(callback, argument))?);
        lane(iomanager, fiber, worker)?.push(std::iter::once(task), Origin::Fiber(fiber))
    })
}

/// Queues all of `tasks`, which are copied, or none. Errors: ENOMEM.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eastio_schedule_batch(
    iomanager: *mut eastio_iomanager_t,
    worker: c_int,
    tasks: *const eastio_task_t,
    count: usize,
) -> c_int {
    // SAFETY: the header asks for that many.
    let given = if tasks.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(tasks, count) } };
    if given.len() != count || given.iter().any(|task| task.callback.is_none()) {
        return libc::EINVAL;
    }
    let task = |task: &eastio_task_t| {
        Task::Call(Callback::new(task.callback, task.argument).expect("checked above"))
    };
    call_inside(|fiber| lane(iomanager, fiber, worker)?.push(given.iter().map(task), Origin::Fiber(fiber)))
}

/// Moves the caller to `iomanager`, and ties it to `worker` or unties it. Until the caller ends or
/// moves on, it is one of that IoManager's fibers. Errors: ENOTSUP for tying a bound thread.
#[unsafe(no_mangle)]
pub extern "C" fn eastio_switch_to(iomanager: *mut eastio_iomanager_t, worker: c_int) -> c_int {
    call(|me| me.enter(|fiber| me.switch_to(fiber, lane(iomanager, fiber, worker)?)))
}

/// Whether the caller is tied to this worker of `iomanager`.
#[unsafe(no_mangle)]
pub extern "C" fn eastio_in_loop_thread(iomanager: *mut eastio_iomanager_t, worker: c_int) -> bool {
    let place = Caller::with(|me| me.place.get());
    place.is_some_and(|lane| pointer_to(lane.manager()) == iomanager && lane.index == Some(worker as usize))
}

/// Calls `callback` now if eastio_in_loop_thread, and otherwise as eastio_queue_in_loop does.
#[unsafe(no_mangle)]
pub extern "C" fn eastio_run_in_loop(
    iomanager: *mut eastio_iomanager_t,
    worker: c_int,
    callback: eastio_callback_t,
    argument: *mut c_void,
) -> c_int {
    match Callback::new(callback, argument).filter(|_| eastio_in_loop_thread(iomanager, worker)) {
        Some(callback) => callback.call(),
        None => return eastio_queue_in_loop(iomanager, worker, callback, argument),
    }
    0
}

/// eastio_schedule, for a `worker` that is not EASTIO_ANY_WORKER.
#[unsafe(no_mangle)]
pub extern "C" fn eastio_queue_in_loop(
    iomanager: *mut eastio_iomanager_t,
    worker: c_int,
    callback: eastio_callback_t,
    argument: *mut c_void,
) -> c_int {
    if worker < 0 { libc::EINVAL } else { eastio_schedule(iomanager, worker, callback, argument) }
}
