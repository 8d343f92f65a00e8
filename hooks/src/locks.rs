//! Robust, priority-inheriting and process-shared locks hold a thread id that the kernel or another
//! process reads. A fiber that takes one is bound, and glibc sees its real id for the length of the call.

use libc::{c_int, clockid_t, pthread_cond_t, pthread_mutex_t, pthread_rwlock_t, timespec};
use runtime::arch;
use runtime::fiber::{Fiber, registry};
use runtime::glibc::{self, IdReader};
use runtime::scheduler::placement::{self, Reasons};
use runtime::sync::{AtomicBool, AtomicI32, Relaxed};
use runtime::sys::Sysno;
use runtime::thread::fallback;

use crate::detour::detours;

/// A cancelled wait unwinds past its hook and leaves the real id showing, so from then on every hook looks.
static HAS_SHOWN_REAL_ID: AtomicBool = AtomicBool::new(false);

#[inline(always)]
fn on_mutex(mutex: Mutex, next: impl FnOnce() -> c_int) -> c_int {
    // SAFETY: glibc is about to read it too.
    on_lock(unsafe { glibc::id_reader_of_mutex(mutex) }, next)
}

#[inline(always)]
fn on_rwlock(lock: RwLock, next: impl FnOnce() -> c_int) -> c_int {
    // SAFETY: glibc is about to read it too.
    on_lock(unsafe { glibc::id_reader_of_rwlock(lock) }, next)
}

#[inline(always)]
fn on_lock(reader: IdReader, next: impl FnOnce() -> c_int) -> c_int {
    if reader != IdReader::OnlyGlibc || HAS_SHOWN_REAL_ID.load(Relaxed) {
        with_id(reader, next)
    } else {
        next()
    }
}

#[cold]
#[inline(never)]
fn with_id(reader: IdReader, next: impl FnOnce() -> c_int) -> c_int {
    // SAFETY: this is the id in the calling thread's own descriptor.
    let shown = unsafe { AtomicI32::from_ptr(glibc::id_word(arch::thread::thread_pointer()) as *mut i32) };
    // This call may be inside another, as the unwinder's is when a wait is cancelled.
    let outer = shown.load(Relaxed);
    if reader == IdReader::OnlyGlibc && registry::is_virtual(outer) {
        return next();
    }
    let show = |thread: &Fiber| {
        let id = thread.own_tid().filter(|_| reader != IdReader::OnlyGlibc).unwrap_or(thread.id());
        HAS_SHOWN_REAL_ID.store(true, Relaxed);
        shown.store(id, Relaxed);
    };
    // A signal handler's call could unbind the fiber again, were the id shown only afterwards.
    let as_fiber = runtime::gate::inside(|fiber| {
        match reader {
            IdReader::Others => placement::pin(fiber, Sysno::futex),
            IdReader::RobustList if registry::is_virtual(fiber.id()) => {
                placement::bind(fiber, Reasons::ROBUST_LOCK)
            }
            _ => {}
        }
        if registry::is_virtual(fiber.id()) {
            show(&fiber);
        }
    });
    if let Some(thread) = registry::peek(outer).filter(|_| as_fiber.is_none() && fallback::is_complete()) {
        show(thread);
    }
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
