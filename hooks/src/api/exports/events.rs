//! Events and channels.

use libc::{c_int, c_void};

use super::{
    EASTIO_ANY_WORKER, call, call_inside, eastio_callback_t, eastio_iomanager_t, handle, lane, manager,
    required,
};
use crate::api::channels::{self, Handlers};
use crate::api::events::Action;
use crate::api::{Callback, fibers};

pub const EASTIO_READ: c_int = 1;
pub const EASTIO_WRITE: c_int = 4;

/// A handle, which goes stale in eastio_channel_free.
pub struct eastio_channel_t;

/// Any may be NULL. With no `on_close` or `on_error`, that event goes to `on_read` and `on_write`.
#[repr(C)]
pub struct eastio_channel_callbacks_t {
    pub on_read: eastio_callback_t,
    pub on_write: eastio_callback_t,
    /// Both directions have hung up, and there is nothing to read.
    pub on_close: eastio_callback_t,
    /// The descriptor has an error, or has been closed. The latter disables the channel.
    pub on_error: eastio_callback_t,
}

/// Fires once when `fd` is ready for `event`, EASTIO_READ or EASTIO_WRITE. An error, a hang-up or a
/// close fires both. Firing schedules `callback`, or if that is NULL the calling fiber, which should
/// call eastio_fiber_hold next. Errors: EBADF; EEXIST if the event is pending already.
#[unsafe(no_mangle)]
pub extern "C" fn eastio_add_event(
    iomanager: *mut eastio_iomanager_t,
    fd: c_int,
    event: c_int,
    callback: eastio_callback_t,
    argument: *mut c_void,
) -> c_int {
    call(|me| {
        let action = match Callback::new(callback, argument) {
            Some(callback) => Action::Call(callback),
            None => Action::Release(fibers::current(me)?),
        };
        me.enter(|fiber| {
            let lane = lane(iomanager, fiber, EASTIO_ANY_WORKER)?;
            lane.manager().events.add(fiber, lane, fd, event as u32, action)
        })
    })
}

fn remove(iomanager: *mut eastio_iomanager_t, fd: c_int, events: c_int, fires: bool) -> c_int {
    call_inside(|fiber| {
        let manager = manager(iomanager)?;
        manager.admit(fiber)?;
        manager.events.remove(fiber, fd, events as u32, fires)
    })
}

/// Removes pending `events` without firing them. Errors: EBADF; ENOENT if none is pending.
#[unsafe(no_mangle)]
pub extern "C" fn eastio_del_event(iomanager: *mut eastio_iomanager_t, fd: c_int, events: c_int) -> c_int {
    remove(iomanager, fd, events, false)
}

/// Fires pending `events` now. Errors: EBADF; ENOENT if none is pending.
#[unsafe(no_mangle)]
pub extern "C" fn eastio_cancel_event(iomanager: *mut eastio_iomanager_t, fd: c_int, events: c_int) -> c_int {
    remove(iomanager, fd, events, true)
}

/// eastio_cancel_event for both directions.
#[unsafe(no_mangle)]
pub extern "C" fn eastio_cancel_all(iomanager: *mut eastio_iomanager_t, fd: c_int) -> c_int {
    remove(iomanager, fd, EASTIO_READ | EASTIO_WRITE, true)
}

/// Makes a channel with both directions disabled. Its `callbacks`, which are copied, run on `worker`,
/// one at a time, for as long as `fd` is ready. It does not own `fd`: free it before closing that.
/// Errors: EBADF.
#[unsafe(no_mangle)]
pub extern "C" fn eastio_channel_new(
    iomanager: *mut eastio_iomanager_t,
    worker: c_int,
    fd: c_int,
    callbacks: Option<&eastio_channel_callbacks_t>,
    argument: *mut c_void,
    result: Option<&mut *mut eastio_channel_t>,
) -> c_int {
    call(|me| {
        let (given, result) = (required(callbacks)?, required(result)?);
        let [read, write, close, error] = [given.on_read, given.on_write, given.on_close, given.on_error]
            .map(|callback| Callback::new(callback, argument));
        *result = handle(me.enter(|fiber| {
            channels::new(lane(iomanager, fiber, worker)?, fd, Handlers { read, write, close, error })
        })?);
        Ok(())
    })
}

/// Enables EASTIO_READ, EASTIO_WRITE or both. Errors: EBADF; EINVAL for one that has no callback.
#[unsafe(no_mangle)]
pub extern "C" fn eastio_channel_enable(channel: *mut eastio_channel_t, events: c_int) -> c_int {
    call_inside(|fiber| channels::switch(fiber, channel as u64, events as u32, true))
}

/// Disables EASTIO_READ, EASTIO_WRITE or both. With both disabled, no callback fires.
#[unsafe(no_mangle)]
pub extern "C" fn eastio_channel_disable(channel: *mut eastio_channel_t, events: c_int) -> c_int {
    call_inside(|fiber| channels::switch(fiber, channel as u64, events as u32, false))
}

/// Disables and frees the channel. It does not wait for a callback, so before freeing what the
/// callbacks use, call it from one of them or from the channel's worker.
#[unsafe(no_mangle)]
pub extern "C" fn eastio_channel_free(channel: *mut eastio_channel_t) -> c_int {
    call_inside(|fiber| channels::free(fiber, channel as u64))
}
