//! The calls that make threads. The first one switches eastio on.

use std::ptr::null;

use libc::{c_int, c_void, pthread_attr_t, pthread_t, sigevent};
use redhook::{hook, real};
use runtime::arch::PAGE;
use runtime::fiber::Fiber;
use runtime::thread::{Birth, Placement};

use crate::hooking;
use crate::next::interpose;
use crate::startup::switch_on;

fn guard_size(attributes: *const pthread_attr_t) -> usize {
    let mut size = PAGE;
    if !attributes.is_null() {
        // SAFETY: glibc is about to read the same attributes.
        unsafe { libc::pthread_attr_getguardsize(attributes, &raw mut size) };
    }
    size
}

/// Tells the runtime what the system calls of `create` will not.
fn attend(attributes: *const pthread_attr_t, start_routine: usize, create: impl FnOnce() -> c_int) -> c_int {
    switch_on();
    let Some(parent) = Fiber::current() else { return create() };
    let (rule, is_unhooked) = hooking::decide_birth(start_routine);
    Birth { guard_size: guard_size(attributes), start_routine, rule, is_unhooked, ..Birth::default() }
        .attend(parent, create)
}

/// Makes a thread of the C API's, to which the hooking rules do not apply.
///
/// # Safety
/// As for `pthread_create`.
pub unsafe fn create_placed(
    thread: *mut pthread_t,
    attributes: *const pthread_attr_t,
    start: extern "C" fn(*mut c_void) -> *mut c_void,
    argument: *mut c_void,
    placement: Placement,
) -> c_int {
    let (real, start_routine) = (real!(pthread_create), start as usize);
    // SAFETY: by the caller's promise.
    let create = || unsafe { real(thread, attributes, start_routine, argument) };
    let Some(parent) = Fiber::current() else { return create() };
    let is_unhooked = hooking::has_go();
    Birth { guard_size: PAGE, start_routine, is_unhooked, placement, ..Birth::default() }
        .attend(parent, create)
}

hook! {
    unsafe fn pthread_create(thread: *mut pthread_t, attributes: *const pthread_attr_t, start: usize, argument: *mut c_void) -> c_int => create_pthread {
        let real = real!(pthread_create);
        // SAFETY: the caller's arguments.
        attend(attributes, start, || unsafe { real(thread, attributes, start, argument) })
    }
}

hook! {
    unsafe fn thrd_create(thread: *mut pthread_t, start: usize, argument: *mut c_void) -> c_int => create_c11_thread {
        let real = real!(thrd_create);
        // SAFETY: the caller's arguments.
        attend(null(), start, || unsafe { real(thread, start, argument) })
    }
}

pub fn resolve_creators() {
    let _ =
        (real!(pthread_create), crate::host::symbol_after_ours(c"thrd_create").then(|| real!(thrd_create)));
}

/// For a call in which glibc may make a thread of its own, without passing `pthread_create`'s hook.
fn switched_on(next: impl FnOnce() -> c_int) -> c_int {
    switch_on();
    next()
}

fn notifying(event: *const sigevent, next: impl FnOnce() -> c_int) -> c_int {
    // SAFETY: glibc is about to read the same field.
    let starts_thread =
        unsafe { event.as_ref() }.is_some_and(|event| event.sigev_notify == libc::SIGEV_THREAD);
    if starts_thread { switched_on(next) } else { next() }
}

interpose! {
    fn timer_create @ c"GLIBC_2.3.3" (clock: c_int, event: *const sigevent, timer: usize) |next| notifying(event, next);
    fn mq_notify(queue: c_int, event: *const sigevent) |next| notifying(event, next);
    fn aio_read(request: usize) |next| switched_on(next);
    fn aio_read64(request: usize) |next| switched_on(next);
    fn aio_write(request: usize) |next| switched_on(next);
    fn aio_write64(request: usize) |next| switched_on(next);
    fn aio_fsync(operation: c_int, request: usize) |next| switched_on(next);
    fn aio_fsync64(operation: c_int, request: usize) |next| switched_on(next);
    fn lio_listio @ c"GLIBC_2.4" (mode: c_int, requests: usize, count: c_int, event: usize) |next| switched_on(next);
    fn lio_listio64 @ c"GLIBC_2.4" (mode: c_int, requests: usize, count: c_int, event: usize) |next| switched_on(next);
    fn getaddrinfo_a(mode: c_int, requests: usize, count: c_int, event: usize) |next| switched_on(next);
}
