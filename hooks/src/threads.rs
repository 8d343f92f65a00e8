//! The calls that make threads. The first one switches eastio on.

use std::ptr::null;

use libc::{c_int, c_void, pthread_attr_t, pthread_t};
use redhook::{hook, real};
use runtime::arch::PAGE;
use runtime::fiber::Fiber;
use runtime::thread::{Creation, Destination};

use crate::detour::detours;
use crate::startup::switch_on;
use crate::{hooking, host};

fn guard_size(attributes: *const pthread_attr_t) -> usize {
    let mut size = PAGE;
    if !attributes.is_null() {
        // SAFETY: glibc is about to read the same attributes.
        unsafe { libc::pthread_attr_getguardsize(attributes, &raw mut size) };
    }
    size
}

/// Tells the runtime what the system calls of `create` will not.
fn announce(
    attributes: *const pthread_attr_t,
    start_routine: usize,
    create: impl FnOnce() -> c_int,
) -> c_int {
    switch_on();
    if Fiber::of_caller().is_none() {
        return create();
    }
    let (rule, is_unhooked) = hooking::decide_for_new_thread(start_routine);
    Creation { guard_size: guard_size(attributes), start_routine, rule, is_unhooked, ..Creation::default() }
        .during(create)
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
    destination: Destination,
) -> c_int {
    let (real, start_routine) = (real!(pthread_create), start as usize);
    // SAFETY: by the caller's promise.
    let create = || unsafe { real(thread, attributes, start_routine, argument) };
    let is_unhooked = hooking::is_all_unhooked();
    Creation { guard_size: PAGE, start_routine, is_unhooked, destination, ..Creation::default() }
        .during(create)
}

hook! {
    unsafe fn pthread_create(thread: *mut pthread_t, attributes: *const pthread_attr_t, start: usize, argument: *mut c_void) -> c_int => create_pthread {
        let real = real!(pthread_create);
        // SAFETY: the caller's arguments.
        announce(attributes, start, || unsafe { real(thread, attributes, start, argument) })
    }
}

hook! {
    unsafe fn thrd_create(thread: *mut pthread_t, start: usize, argument: *mut c_void) -> c_int => create_c11_thread {
        let real = real!(thrd_create);
        // SAFETY: the caller's arguments.
        announce(null(), start, || unsafe { real(thread, start, argument) })
    }
}

// glibc's `pthread_create` calls this function of the loader's before its `clone`, and with no lock held.
// So it is also reached by the threads that pass neither hook above, such as those of timers and AIO.
hook! {
    unsafe fn _dl_allocate_tls(descriptor: usize) -> usize => allocate_tls {
        switch_on();
        // SAFETY: the caller's argument.
        unsafe { real!(_dl_allocate_tls)(descriptor) }
    }
}

// Reached by every caller, such as one that found the function through `dlsym`, and by glibc itself.
detours! {
    fn pthread_create(thread: *mut pthread_t, attributes: *const pthread_attr_t, start: usize, argument: *mut c_void) |next| {
        if Fiber::of_caller().is_some_and(|parent| !parent.is_creating()) { announce_late(attributes, start, next) } else { next() }
    };
}

#[cold]
fn announce_late(attributes: *const pthread_attr_t, start: usize, create: impl FnOnce() -> c_int) -> c_int {
    if host::is_in_glibc(start) {
        return create();
    }
    // `thrd_create` passes a mark in place of attributes.
    announce(if attributes as isize == -1 { null() } else { attributes }, start, create)
}

/// A look-up takes the loader's lock, which could deadlock once there are threads.
pub fn resolve() {
    let _ = (real!(pthread_create), real!(thrd_create));
    if host::glibc_symbol("_dl_allocate_tls").is_some() {
        let _ = real!(_dl_allocate_tls);
    }
}
