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

/// Its files. Before 2.34 libc only forwards to libpthread,
/// and the loader can be started by its real name.
pub const FILES: [&str; 6] = ["libpthread.so.", "libc.so.", "librt.so.", "libanl.so.", "ld-linux-", "ld-2."];
/// `syscall(2)`, whose calls are the program's own.
pub const RAW_CALL: &str = "syscall";
/// Only the loader defines it.
pub const LOADER_SYMBOL: &str = "__tls_get_addr";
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

/// Who reads the thread id that glibc stores in a lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IdReader {
    OnlyGlibc,
    /// The kernel, while the lock is in its owner's robust list.
    RobustList,
    /// The kernel or another process, at times that nothing shows.
    Others,
}

/// A kind that is not known here gives `Others`.
///
/// # Safety
/// `mutex` can be read.
#[inline]
pub unsafe fn id_reader_of_mutex(mutex: *const libc::pthread_mutex_t) -> IdReader {
    const CHECKS_OWNER: i32 = 3;
    const ROBUST: i32 = 16;
    const INHERITS_PRIORITY: i32 = 32;
    const PROCESS_SHARED: i32 = 128;
    const ELISION: i32 = 256 | 512;
    // SAFETY: by the caller's promise.
    let kind = unsafe { mutex.byte_add(abi::MUTEX_KIND).cast::<i32>().read_volatile() } & !ELISION;
    if kind & !CHECKS_OWNER == 0 || kind == PROCESS_SHARED {
        IdReader::OnlyGlibc
    } else if kind & !(CHECKS_OWNER | INHERITS_PRIORITY | PROCESS_SHARED) == ROBUST {
        IdReader::RobustList
    } else {
        IdReader::Others
    }
}

/// # Safety
/// `lock` can be read.
#[inline]
pub unsafe fn id_reader_of_rwlock(lock: *const libc::pthread_rwlock_t) -> IdReader {
    // SAFETY: by the caller's promise.
    let is_shared = unsafe { lock.byte_add(abi::RWLOCK_IS_SHARED).cast::<i32>().read_volatile() != 0 };
    if is_shared { IdReader::Others } else { IdReader::OnlyGlibc }
}

/// The names of the constants that say where a thread's area for restartable sequences is, and how large.
pub const RSEQ_AREA: [&str; 2] = ["__rseq_offset", "__rseq_size"];
