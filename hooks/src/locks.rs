//! Robust, priority-inheriting and process-shared locks hold a thread id that the kernel or another
//! process reads. A fiber that takes one is bound, and glibc sees its real id for the length of the call.

use libc::{c_int, clockid_t, pthread_cond_t, pthread_mutex_t, pthread_rwlock_t, timespec};
use runtime::fiber::{Fiber, registry};
use runtime::glibc;
use runtime::scheduler::placement::{self, Reasons};
use runtime::sync::{AtomicBool, AtomicI32, Relaxed};
use runtime::sys::Sysno;

use crate::detour::detours;

/// A cancelled wait unwinds past its hook and leaves the real id showing, so from then on every hook looks.
static HAS_SHOWN_REAL_ID: AtomicBool = AtomicBool::new(false);

#[inline(always)]
fn on_mutex(mutex: Mutex, next: impl FnOnce() -> c_int) -> c_int {
    // SAFETY: glibc is about to read it too.
    on_lock(unsafe { glibc::mutex_needs_real_id(mutex) }, next)
}

#[inline(always)]
fn on_rwlock(lock: RwLock, next: impl FnOnce() -> c_int) -> c_int {
    // SAFETY: glibc is about to read it too.
    on_lock(unsafe { glibc::rwlock_needs_real_id(lock) }, next)
}

#[inline(always)]
fn on_lock(needs_real_id: bool, next: impl FnOnce() -> c_int) -> c_int {
    if needs_real_id || HAS_SHOWN_REAL_ID.load(Relaxed) { with_id(needs_real_id, next) } else { next() }
}

#[cold]
#[inline(never)]
fn with_id(needs_real_id: bool, next: impl FnOnce() -> c_int) -> c_int {
    let Some(fiber) = Fiber::of_caller() else { return next() };
    if needs_real_id && !fiber.reasons().contains(Reasons::PINNED) {
        runtime::gate::inside(|fiber| placement::pin(fiber, Sysno::futex));
    }
    let Some(tid) = fiber.own_tid().filter(|_| registry::is_virtual(fiber.id())) else { return next() };
    // SAFETY: this is the id in the calling thread's own descriptor.
    let shown = unsafe { AtomicI32::from_ptr(glibc::id_word(fiber.thread_pointer()) as *mut i32) };
    if needs_real_id {
        HAS_SHOWN_REAL_ID.store(true, Relaxed);
    }
    // This call may be inside another, as the unwinder's is when a wait is cancelled.
    let outer = shown.load(Relaxed);
    shown.store(if needs_real_id { tid } else { fiber.id() }, Relaxed);
    let result = next();
    shown.store(outer, Relaxed);
    result
}

type Mutex = *mut pthread_mutex_t;
type RwLock = *mut pthread_rwlock_t;
type Time = *const timespec;

detours! {
    fn pthread_mutex_lock(mutex: Mutex) |next| on_mutex(mutex, next);
    fn pthread_mutex_trylock(mutex: Mutex) |next| on_mutex(mutex, next);
    fn pthread_mutex_timedlock(mutex: Mutex, time: Time) |next| on_mutex(mutex, next);
    fn pthread_mutex_clocklock(mutex: Mutex, clock: clockid_t, time: Time) |next| on_mutex(mutex, next);
    fn pthread_mutex_unlock(mutex: Mutex) |next| on_mutex(mutex, next);
    fn pthread_mutex_consistent(mutex: Mutex) |next| on_mutex(mutex, next);
    fn pthread_mutex_setprioceiling(mutex: Mutex, ceiling: c_int, old: *mut c_int) |next| on_mutex(mutex, next);
    fn pthread_cond_wait(condition: *mut pthread_cond_t, mutex: Mutex) |next| on_mutex(mutex, next);
    fn pthread_cond_timedwait(condition: *mut pthread_cond_t, mutex: Mutex, time: Time) |next| on_mutex(mutex, next);
    fn pthread_cond_clockwait(condition: *mut pthread_cond_t, mutex: Mutex, clock: clockid_t, time: Time) |next| on_mutex(mutex, next);
    fn pthread_rwlock_rdlock(lock: RwLock) |next| on_rwlock(lock, next);
    fn pthread_rwlock_timedrdlock(lock: RwLock, time: Time) |next| on_rwlock(lock, next);
    fn pthread_rwlock_clockrdlock(lock: RwLock, clock: clockid_t, time: Time) |next| on_rwlock(lock, next);
    fn pthread_rwlock_wrlock(lock: RwLock) |next| on_rwlock(lock, next);
    fn pthread_rwlock_trywrlock(lock: RwLock) |next| on_rwlock(lock, next);
    fn pthread_rwlock_timedwrlock(lock: RwLock, time: Time) |next| on_rwlock(lock, next);
    fn pthread_rwlock_clockwrlock(lock: RwLock, clock: clockid_t, time: Time) |next| on_rwlock(lock, next);
    fn pthread_rwlock_unlock(lock: RwLock) |next| on_rwlock(lock, next);
}
