//! Robust, priority-inheriting and process-shared locks hold a thread id that the kernel or another
//! process reads. A fiber that takes one is bound, and glibc sees its real id for the length of the call.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32};

use libc::{c_int, clockid_t, pthread_cond_t, pthread_mutex_t, pthread_rwlock_t, timespec};
use runtime::fiber::{Fiber, registry};
use runtime::signal::binding;
use runtime::sys::Sysno;

use crate::next::interpose;

/// Static initialisers have fixed these offsets and bits for good.
const MUTEX_KIND_OFFSET: usize = 16;
const RWLOCK_SHARED_OFFSET: usize = 28;
const CHECKS_OWNER: i32 = 3;
const ROBUST_OR_PRIORITY: i32 = 16 | 32 | 64;
const PROCESS_SHARED: i32 = 128;

/// A cancelled wait unwinds past its hook and leaves the real id showing, so from then on every hook looks.
static HAS_SHOWN_REAL_ID: AtomicBool = AtomicBool::new(false);

#[inline]
fn field<T>(lock: *mut T, offset: usize) -> i32 {
    // SAFETY: glibc is about to read the same field.
    unsafe { AtomicI32::from_ptr(lock.byte_add(offset).cast()) }.load(Relaxed)
}

#[inline]
fn on_mutex(mutex: *mut pthread_mutex_t, next: impl FnOnce() -> c_int) -> c_int {
    let kind = field(mutex, MUTEX_KIND_OFFSET);
    let is_special = kind & (ROBUST_OR_PRIORITY | PROCESS_SHARED) != 0;
    if is_special || HAS_SHOWN_REAL_ID.load(Relaxed) {
        return with_id(is_special && kind & (ROBUST_OR_PRIORITY | CHECKS_OWNER) != 0, next);
    }
    next()
}

#[inline]
fn on_rwlock(lock: *mut pthread_rwlock_t, next: impl FnOnce() -> c_int) -> c_int {
    let is_shared = field(lock, RWLOCK_SHARED_OFFSET) != 0;
    if is_shared || HAS_SHOWN_REAL_ID.load(Relaxed) { with_id(is_shared, next) } else { next() }
}

#[cold]
#[inline(never)]
fn with_id(needs_real_id: bool, next: impl FnOnce() -> c_int) -> c_int {
    let Some(fiber) = Fiber::current() else { return next() };
    if needs_real_id && !fiber.is(runtime::fiber::Flag::Pinned) {
        runtime::gate::inside(|fiber| binding::pin(fiber, Sysno::futex));
    }
    let (Some(tid), word @ 1..) =
        (fiber.own_tid().filter(|_| registry::is_virtual(fiber.id())), fiber.clear_tid.load(Relaxed))
    else {
        return next();
    };
    // SAFETY: this is the id in the calling thread's own descriptor.
    let shown = unsafe { AtomicI32::from_ptr(word as *mut i32) };
    if needs_real_id {
        HAS_SHOWN_REAL_ID.store(true, Relaxed);
    }
    shown.store(if needs_real_id { tid } else { fiber.id() }, Relaxed);
    let result = next();
    shown.store(fiber.id(), Relaxed);
    result
}

type Mutex = *mut pthread_mutex_t;
type RwLock = *mut pthread_rwlock_t;
type Time = *const timespec;

interpose! {
    fn pthread_mutex_lock(mutex: Mutex) |next| on_mutex(mutex, next);
    fn pthread_mutex_trylock(mutex: Mutex) |next| on_mutex(mutex, next);
    fn pthread_mutex_timedlock(mutex: Mutex, time: Time) |next| on_mutex(mutex, next);
    fn pthread_mutex_clocklock(mutex: Mutex, clock: clockid_t, time: Time) |next| on_mutex(mutex, next);
    fn pthread_mutex_unlock(mutex: Mutex) |next| on_mutex(mutex, next);
    fn pthread_mutex_consistent(mutex: Mutex) |next| on_mutex(mutex, next);
    fn pthread_mutex_setprioceiling(mutex: Mutex, ceiling: c_int, old: *mut c_int) |next| on_mutex(mutex, next);
    fn pthread_cond_wait @ c"GLIBC_2.3.2" (condition: *mut pthread_cond_t, mutex: Mutex) |next| on_mutex(mutex, next);
    fn pthread_cond_timedwait @ c"GLIBC_2.3.2" (condition: *mut pthread_cond_t, mutex: Mutex, time: Time) |next| on_mutex(mutex, next);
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
