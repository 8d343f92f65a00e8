//! The functions of `eastio.h`. Their comments become the header's, and `cbindgen.toml` has its preamble.
//!
//! Each is unsafe in the way that any C function is: a pointer must be null or what the header says.

#![allow(non_camel_case_types)]

mod events;
mod fibers;
mod manager;
mod process;
mod timers;

use libc::{c_int, c_void};
use runtime::fiber::Current;
use runtime::sys::{Errno, Result};

use super::caller::Caller;
use super::lane::Lane;
use super::manager::Manager;

/// In place of a worker's index: whichever is free.
pub const EASTIO_ANY_WORKER: c_int = -1;

/// Workers with their tasks, events and timers. It is sylar's Scheduler too.
pub struct eastio_iomanager_t;

/// A callback may block. It must not throw, or jump out with longjmp.
pub type eastio_callback_t = Option<unsafe extern "C" fn(argument: *mut c_void)>;

/// Runs a call's body, and gives its result as C has it.
#[inline]
fn call(body: impl FnOnce(&Caller) -> Result<()>) -> c_int {
    Caller::prepared(body).map_or_else(Errno::raw_os_error, |()| 0)
}

/// The same for a body that is all runtime code.
#[inline]
fn call_inside(body: impl FnOnce(Current) -> Result<()>) -> c_int {
    call(|me| me.enter(body))
}

/// A handle is a number that C holds as a pointer, so that its type is checked.
fn handle<T>(id: u64) -> *mut T {
    std::ptr::without_provenance_mut(id as usize)
}

fn required<T>(value: Option<T>) -> Result<T> {
    value.ok_or(Errno::INVAL)
}

fn pointer_to(manager: &'static Manager) -> *mut eastio_iomanager_t {
    std::ptr::from_ref(manager).cast_mut().cast()
}

#[inline]
fn manager(pointer: *mut eastio_iomanager_t) -> Result<&'static Manager> {
    // SAFETY: it is null or came from us, and a manager's memory is never freed.
    required(unsafe { pointer.cast::<Manager>().as_ref() })
}

#[inline]
fn lane(pointer: *mut eastio_iomanager_t, caller: Current, worker: c_int) -> Result<&'static Lane> {
    manager(pointer)?.lane(caller, worker)
}
