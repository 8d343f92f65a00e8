//! The numbers of glibc's and the kernel's that differ between processors.

use core::ops::Range;

/// From the thread pointer: where glibc's descriptor of the thread lies, and the word in it that
/// every blocking call changes.
pub const DESCRIPTOR: Range<isize> = 0..3 << 10;
pub const CANCELLATION_WORD: isize = 0x308;
/// From the thread pointer: a word that holds the thread pointer.
pub const SELF_POINTER: Option<isize> = Some(0);

pub const MUTEX_KIND: usize = 16;
pub const RWLOCK_IS_SHARED: usize = 28;
/// How the kernel names this processor's own system calls to a seccomp filter.
pub const AUDIT_ARCHITECTURE: u32 = 0xc000_003e;
pub const RSEQ_SIGNATURE: u32 = 0x5305_3053;

/// What `clone`, unlike `clone3`, leaves on the new stack for the child: a function and its argument.
pub type ChildWords = [usize; 2];
