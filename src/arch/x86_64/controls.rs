//! The `prctl` and `arch_prctl` requests that change what the processor lets a thread do.

use raw_syscalls::{Sysno, syscall};

use super::float;
use crate::sync::{AtomicBool, Relaxed};

const ARCH_SET_GS: i32 = 0x1001;
const ARCH_SET_FS: i32 = 0x1002;
const ARCH_GET_FS: i32 = 0x1003;
const ARCH_GET_GS: i32 = 0x1004;
const ARCH_GET_CPUID: i32 = 0x1011;
const ARCH_GET_XCOMP_SUPP: i32 = 0x1021;
const ARCH_GET_XCOMP_PERM: i32 = 0x1022;
const ARCH_REQ_XCOMP_PERM: i32 = 0x1023;
const ARCH_GET_XCOMP_GUEST_PERM: i32 = 0x1024;
const ARCH_REQ_XCOMP_GUEST_PERM: i32 = 0x1025;

/// What a thread that uses AMX tiles is said to be pinned by.
pub const ASKS_FOR_TILES: Sysno = Sysno::arch_prctl;

static MAY_USE_TILES: AtomicBool = AtomicBool::new(false);

/// Whether `cpuid` would fault in the calling thread.
pub fn is_cpuid_forbidden() -> bool {
    // SAFETY: only asks.
    unsafe { syscall!(Sysno::arch_prctl, ARCH_GET_CPUID, 0) == Ok(0) }
}

/// Whether reading the tick counter would fault in the calling thread.
pub fn are_ticks_forbidden() -> bool {
    let mut mode = 0;
    // SAFETY: writes to a local.
    unsafe { syscall!(Sysno::prctl, libc::PR_GET_TSC, &raw mut mode) }.is_ok() && mode == libc::PR_TSC_SIGSEGV
}

pub fn prctl_forbids_ticks(option: i32, mode: i32) -> bool {
    (option, mode) == (libc::PR_SET_TSC, libc::PR_TSC_SIGSEGV)
}

/// Notes a permission for AMX that the process got before the gate opened.
pub fn detect_tiles() {
    let mut permitted = 0u64;
    // SAFETY: writes to a local. A kernel that lacks the request lacks AMX.
    let _ = unsafe { syscall!(Sysno::arch_prctl, ARCH_GET_XCOMP_PERM, &raw mut permitted) };
    MAY_USE_TILES.store(permitted & u64::from(float::TILE_DATA) != 0, Relaxed);
}

#[inline(always)]
pub fn may_use_tiles() -> bool {
    MAY_USE_TILES.load(Relaxed)
}

/// Called before an `arch_prctl`. False if it leaves the kernel thread as it was, or changes only
/// what a switch carries.
pub fn changes_kernel_thread(request: i32) -> bool {
    if request == ARCH_REQ_XCOMP_PERM {
        MAY_USE_TILES.store(true, Relaxed);
    }
    if request == ARCH_SET_FS {
        super::gate::distrust_thread_pointers();
    }
    !matches!(
        request,
        ARCH_SET_GS
            | ARCH_GET_FS
            | ARCH_GET_GS
            | ARCH_GET_CPUID
            | ARCH_GET_XCOMP_SUPP
            | ARCH_GET_XCOMP_PERM
            | ARCH_REQ_XCOMP_PERM
            | ARCH_GET_XCOMP_GUEST_PERM
            | ARCH_REQ_XCOMP_GUEST_PERM
    )
}
