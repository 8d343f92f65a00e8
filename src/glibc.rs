//! All that the runtime knows of glibc's insides.
//!
//! What a wrong belief would break is a `Fact`, and is checked before the gate opens. The rest only
//! saves work: a call that is not recognised goes to the kernel as it is. The numbers that depend on the
//! processor are in `arch::abi`.

use core::fmt::{self, Display, Formatter};

use crate::arch::abi;
pub use crate::arch::abi::{ChildWords, DESCRIPTOR, RSEQ_SIGNATURE};
use crate::arch::clone::CloneArguments;
use crate::sync::{AtomicUsize, Relaxed};
use crate::sys::user;

/// The process stays on kernel threads unless all of these hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fact {
    ThreadCreation,
    ThreadId,
    MutexKinds,
    SharedRwlocks,
    SetxidSignal,
    Exports(&'static str),
}

impl Display for Fact {
    fn fmt(&self, formatter: &mut Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::ThreadCreation => "how it starts a thread",
            Self::ThreadId => "where it keeps a thread's id",
            Self::MutexKinds => "how it marks the kinds of mutex",
            Self::SharedRwlocks => "how it marks a process-shared rwlock",
            Self::SetxidSignal => "which signal it keeps for setuid",
            Self::Exports(name) => return write!(formatter, "where {name} is"),
        })
    }
}

/// The files whose system calls go through the gate. Before 2.34 libc only forwards to libpthread,
/// and the loader can be started by its real name.
pub const FILES: [&str; 6] = ["libpthread.so.", "libc.so.", "librt.so.", "libanl.so.", "ld-linux-", "ld-2."];
/// `syscall(2)`, whose calls are the program's own.
pub const RAW_CALL: &str = "syscall";
/// What glibc's locks call if a futex fails. It has a source file to itself: see `site::Landmarks`.
pub const FATAL_ERROR: &str = "__libc_fatal";

const THREAD_FLAGS: usize = {
    use libc::*;
    let shares = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SYSVSEM | CLONE_SIGHAND | CLONE_THREAD;
    (shares | CLONE_SETTLS | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID) as usize
};

/// What an ending thread leaves untouched below its stack pointer, when it gives the rest back.
pub const KEPT_AT_EXIT: usize = libc::PTHREAD_STACK_MIN;
/// The flags with which a thread's stack is mapped.
pub const STACK_FLAGS: i32 = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_STACK;

/// Where in a thread's descriptor its id is, and the word that a joiner waits on. Before 2.43 they are one.
static ID_OFFSET: AtomicUsize = AtomicUsize::new(0);
static JOIN_OFFSET: AtomicUsize = AtomicUsize::new(0);

/// Takes the descriptor's layout from a call that `pthread_create` made.
pub fn learn_layout(call: &CloneArguments) -> Result<(), Fact> {
    let [id, join] = [call.parent_tid, call.child_tid].map(|word| word.wrapping_sub(call.tls));
    let passes_descriptor = || {
        call.stack_size != 0
            || user::read::<ChildWords>(call.stack).is_ok_and(|words| words.contains(&call.tls))
    };
    ID_OFFSET.store(id, Relaxed);
    JOIN_OFFSET.store(join, Relaxed);
    let holds = [id, join].iter().all(|&offset| DESCRIPTOR.contains(&(offset as isize)))
        && makes_thread(call)
        && abi::SELF_POINTER
            .is_none_or(|offset| user::read(call.tls.wrapping_add_signed(offset)) == Ok(call.tls))
        && passes_descriptor();
    if holds { Ok(()) } else { Err(Fact::ThreadCreation) }
}

#[inline]
pub fn makes_thread(call: &CloneArguments) -> bool {
    call.flags == THREAD_FLAGS
        && (call.parent_tid, call.child_tid) == (id_word(call.tls), join_word(call.tls))
}

/// The address at which glibc finds the id of the thread at `thread_pointer`.
#[inline]
pub fn id_word(thread_pointer: usize) -> usize {
    thread_pointer.wrapping_add(ID_OFFSET.load(Relaxed))
}

#[inline]
pub fn join_word(thread_pointer: usize) -> usize {
    thread_pointer.wrapping_add(JOIN_OFFSET.load(Relaxed))
}

/// If `address` is the word on which a thread is joined, that thread's id. Otherwise any number.
#[inline]
pub fn id_beside_join_word(address: usize) -> Option<i32> {
    user::read(id_word(address.wrapping_sub(JOIN_OFFSET.load(Relaxed)))).ok()
}

/// The word that every blocking call changes. Only prefetched.
#[inline]
pub fn cancellation_word(thread_pointer: usize) -> usize {
    thread_pointer.wrapping_add_signed(abi::CANCELLATION_WORD)
}

/// Whether the kernel or another process reads the id that glibc stores in this mutex. So it is for
/// any kind that is not known here.
///
/// # Safety
/// `mutex` can be read.
#[inline]
pub unsafe fn mutex_needs_real_id(mutex: *const libc::pthread_mutex_t) -> bool {
    const CHECKS_OWNER: i32 = 3;
    const PROCESS_SHARED: i32 = 128;
    const ELISION: i32 = 256 | 512;
    // SAFETY: by the caller's promise.
    let kind = unsafe { mutex.byte_add(abi::MUTEX_KIND).cast::<i32>().read_volatile() } & !ELISION;
    kind & !CHECKS_OWNER != 0 && kind != PROCESS_SHARED
}

/// # Safety
/// `lock` can be read.
#[inline]
pub unsafe fn rwlock_needs_real_id(lock: *const libc::pthread_rwlock_t) -> bool {
    // SAFETY: by the caller's promise.
    unsafe { lock.byte_add(abi::RWLOCK_IS_SHARED).cast::<i32>().read_volatile() != 0 }
}

/// The names of the constants that say where a thread's area for restartable sequences is, and how large.
pub const RSEQ_AREA: [&str; 2] = ["__rseq_offset", "__rseq_size"];
