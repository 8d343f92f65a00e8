//! Tries glibc's own functions against what `runtime::glibc` believes of them.

use std::mem::MaybeUninit;
use std::ptr::null_mut;

use libc::{c_int, c_void, pthread_attr_t, pthread_mutex_t, pthread_mutexattr_t, pthread_t};
use runtime::glibc::{self, Fact, IdReader};
use runtime::sys::memory;

type Start = extern "C" fn(*mut c_void) -> *mut c_void;
pub type Create = unsafe extern "C" fn(*mut pthread_t, *const pthread_attr_t, Start, *mut c_void) -> c_int;
type Setter = unsafe extern "C" fn(*mut pthread_mutexattr_t, c_int) -> c_int;

/// Asks for a thread, on a stack that glibc will not keep in its cache.
pub fn create_thread(create: Create) {
    extern "C" fn never_runs(_: *mut c_void) -> *mut c_void {
        null_mut()
    }
    // The stack must also hold the program's thread-local variables.
    for size in (16..36).step_by(2).map(|bits| 1 << bits) {
        let Ok(stack) = memory::map(size) else { return };
        let (mut thread, mut attributes) = (0, MaybeUninit::uninit());
        // SAFETY: the attributes are initialised first, and the gate refuses the thread, so the stack stays ours.
        unsafe {
            libc::pthread_attr_init(attributes.as_mut_ptr());
            libc::pthread_attr_setstack(attributes.as_mut_ptr(), stack as *mut c_void, size);
            let error = create(&raw mut thread, attributes.as_ptr(), never_runs, null_mut());
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
            if error == 0 || memory::unmap(stack, size).is_err() || error != libc::EINVAL {
                return;
            }
        }
    }
}

/// `None` if the system has no such mutex.
fn mutex_with(settings: &[(Setter, c_int)]) -> Option<pthread_mutex_t> {
    let (mut mutex, mut attributes) = (libc::PTHREAD_MUTEX_INITIALIZER, MaybeUninit::uninit());
    // SAFETY: the attributes are initialised first. Neither they nor an unlocked mutex own anything.
    unsafe {
        libc::pthread_mutexattr_init(attributes.as_mut_ptr());
        let is_made = settings.iter().all(|(set, value)| set(attributes.as_mut_ptr(), *value) == 0)
            && libc::pthread_mutex_init(&raw mut mutex, attributes.as_ptr()) == 0;
        is_made.then_some(mutex)
    }
}

const CHECKED: (Setter, c_int) = (libc::pthread_mutexattr_settype, libc::PTHREAD_MUTEX_ERRORCHECK);

fn mutex_kinds_are_known() -> bool {
    let recursive: (Setter, _) = (libc::pthread_mutexattr_settype, libc::PTHREAD_MUTEX_RECURSIVE);
    let shared: (Setter, _) = (libc::pthread_mutexattr_setpshared, libc::PTHREAD_PROCESS_SHARED);
    let kinds: [(&[(Setter, c_int)], IdReader); 8] = [
        (&[], IdReader::OnlyGlibc),
        (&[CHECKED], IdReader::OnlyGlibc),
        (&[recursive], IdReader::OnlyGlibc),
        (&[shared, CHECKED], IdReader::Others),
        (&[shared, recursive], IdReader::Others),
        (&[(libc::pthread_mutexattr_setrobust, libc::PTHREAD_MUTEX_ROBUST)], IdReader::RobustList),
        (&[(libc::pthread_mutexattr_setprotocol, libc::PTHREAD_PRIO_INHERIT)], IdReader::Others),
        (&[(libc::pthread_mutexattr_setprotocol, libc::PTHREAD_PRIO_PROTECT)], IdReader::Others),
    ];
    kinds.into_iter().all(|(settings, expected)| {
        // SAFETY: the mutex is a local.
        mutex_with(settings)
            .is_none_or(|mutex| unsafe { glibc::id_reader_of_mutex(&raw const mutex) } == expected)
    })
}

fn shared_rwlocks_are_known() -> bool {
    [libc::PTHREAD_PROCESS_PRIVATE, libc::PTHREAD_PROCESS_SHARED].into_iter().all(|sharing| {
        let (mut lock, mut attributes) = (libc::PTHREAD_RWLOCK_INITIALIZER, MaybeUninit::uninit());
        // SAFETY: the attributes are initialised first. Neither they nor an unlocked rwlock own anything.
        unsafe {
            libc::pthread_rwlockattr_init(attributes.as_mut_ptr());
            libc::pthread_rwlockattr_setpshared(attributes.as_mut_ptr(), sharing);
            libc::pthread_rwlock_init(&raw mut lock, attributes.as_ptr());
            (glibc::id_reader_of_rwlock(&raw const lock) == IdReader::Others)
                == (sharing == libc::PTHREAD_PROCESS_SHARED)
        }
    })
}

/// With another number in the word, a mutex must no longer know its owner.
fn locks_read_the_id_word() -> bool {
    let Some(mut mutex) = mutex_with(&[CHECKED]) else { return false };
    let word = glibc::id_word(runtime::arch::thread::thread_pointer()) as *mut i32;
    // SAFETY: the word is in the descriptor of the only thread, whose signals are blocked, and is put back.
    unsafe {
        libc::pthread_mutex_lock(&raw mut mutex);
        let id = word.read_volatile();
        word.write_volatile(id ^ 1);
        let refusal = libc::pthread_mutex_unlock(&raw mut mutex);
        word.write_volatile(id);
        refusal == libc::EPERM && libc::pthread_mutex_unlock(&raw mut mutex) == 0
    }
}

/// Called after `create_thread`, which shows the runtime where a thread's id is.
pub fn check_locks() -> Result<(), Fact> {
    let probes: [(fn() -> bool, _); 3] = [
        (mutex_kinds_are_known, Fact::MutexKinds),
        (shared_rwlocks_are_known, Fact::SharedRwlocks),
        (locks_read_the_id_word, Fact::ThreadId),
    ];
    probes.into_iter().try_for_each(|(holds, fact)| if holds() { Ok(()) } else { Err(fact) })
}
