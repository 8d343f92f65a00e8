//! Anonymous mappings and guard pages.

use super::{Result, Sysno, syscall};
use crate::arch::PAGE;

pub const MADV_GUARD_INSTALL: i32 = 102;
pub const MADV_GUARD_REMOVE: i32 = 103;

/// Maps zeroed memory that counts against nothing until it is touched.
#[inline]
pub fn map(length: usize) -> Result<usize> {
    map_at(0, length)
}

/// As `map`, at `hint` if that is free.
#[inline]
pub fn map_at(hint: usize, length: usize) -> Result<usize> {
    use libc::*;
    // MAP_STACK also keeps huge pages away, which would make every touch cost 2 MiB.
    let flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK;
    // SAFETY: a new mapping touches nothing that exists.
    unsafe { syscall!(Sysno::mmap, hint, length, PROT_READ | PROT_WRITE, flags, -1isize, 0) }
}

/// # Safety
/// Nothing uses the range any more.
pub unsafe fn unmap(address: usize, length: usize) -> Result<()> {
    // SAFETY: by the caller's promise.
    unsafe { syscall!(Sysno::munmap, address, length) }.map(drop)
}

/// # Safety
/// The range's users can bear what `advice` does to it.
pub unsafe fn advise(address: usize, length: usize, advice: i32) -> Result<()> {
    // SAFETY: by the caller's promise.
    unsafe { syscall!(Sysno::madvise, address, length, advice) }.map(drop)
}

/// # Safety
/// The range's users can bear the new protection.
pub unsafe fn protect(address: usize, length: usize, protection: i32) -> Result<()> {
    // SAFETY: by the caller's promise.
    unsafe { syscall!(Sysno::mprotect, address, length, protection) }.map(drop)
}

/// Makes the range fault, in a mapping of its own, as the readers of `/proc/self/maps` expect.
/// If the process has no more mappings, it becomes a guard region instead.
///
/// # Safety
/// Nothing uses the range.
pub unsafe fn guard(address: usize, length: usize) -> Result<()> {
    // SAFETY: by the caller's promise.
    unsafe {
        protect(address, length, libc::PROT_NONE)
            .or_else(|error| guard_region(address, length).or(Err(error)))
    }
}

/// Makes the range fault, and uses up no mapping. Needs Linux 6.13.
///
/// # Safety
/// Nothing uses the range.
pub unsafe fn guard_region(address: usize, length: usize) -> Result<()> {
    // SAFETY: by the caller's promise.
    unsafe { advise(address, length, MADV_GUARD_INSTALL) }
}

/// Whether `mlockall` locks new mappings.
pub fn is_future_locked() -> bool {
    // SAFETY: the page is new. Only locked memory refuses the advice.
    map(PAGE).is_ok_and(|page| unsafe {
        let is_locked = advise(page, PAGE, libc::MADV_DONTNEED).is_err();
        let _ = unmap(page, PAGE);
        is_locked
    })
}

/// Whether the word at `address` can be read, asked without a handler for faults.
pub fn is_readable(address: usize) -> bool {
    const NO_SUCH_OPERATION: isize = -1;
    // SAFETY: the kernel reads the new mask before it looks at the operation, and so changes nothing.
    (unsafe {
        super::syscall!(super::Sysno::rt_sigprocmask, NO_SUCH_OPERATION, address, 0, super::signals::SET_SIZE)
    }) != Err(super::Errno::FAULT)
}
