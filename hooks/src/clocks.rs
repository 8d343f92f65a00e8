//! A CPU clock reaches the kernel from the vDSO, past the gate, so it is sent through `syscall`.

use libc::{c_int, c_long, clockid_t, timespec};

use crate::detour::detours;

#[inline]
fn read(call: c_long, clock: clockid_t, time: *mut timespec, next: impl FnOnce() -> c_int) -> c_int {
    if clock >= 0 && !matches!(clock, libc::CLOCK_PROCESS_CPUTIME_ID | libc::CLOCK_THREAD_CPUTIME_ID) {
        return next();
    }
    // SAFETY: the caller's arguments, for the call that glibc would have made.
    unsafe { libc::syscall(call, c_long::from(clock), time) as c_int }
}

detours! {
    fn clock_gettime(clock: clockid_t, time: *mut timespec) |next| read(libc::SYS_clock_gettime, clock, time, next);
    fn clock_getres(clock: clockid_t, time: *mut timespec) |next| read(libc::SYS_clock_getres, clock, time, next);
}
