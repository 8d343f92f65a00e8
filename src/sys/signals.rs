//! Sets of signals, and the kernel's own signal state for the calling kernel thread.

use libc::{SIGBUS, SIGFPE, SIGILL, SIGKILL, SIGSEGV, SIGSTOP, SIGSYS, SIGTRAP};

use super::{Errno, Result, Sysno, clock, getpid, syscall};
use crate::arch::signal_frame::{AltStack, SignalInfo};
use crate::sync::{AtomicBool, AtomicU64, SeqCst};

/// Bit `n - 1` stands for signal `n`.
pub type SignalSet = u64;

pub const SET_SIZE: usize = size_of::<SignalSet>();
pub const LAST: i32 = 64;
pub const FIRST_REALTIME: i32 = 32;

pub const fn bit(signal: i32) -> SignalSet {
    1 << (signal - 1)
}

pub fn members(set: SignalSet) -> impl Iterator<Item = i32> {
    (1..=LAST).filter(move |&signal| set & bit(signal) != 0)
}

/// Everything that can be blocked.
pub const ALL: SignalSet = !(bit(SIGKILL) | bit(SIGSTOP));
/// What a bad pointer raises. The runtime must be able to catch these.
pub const BAD_ACCESS: SignalSet = bit(SIGSEGV) | bit(SIGBUS);
pub const FAULTS: SignalSet = BAD_ACCESS | bit(SIGILL) | bit(SIGFPE) | bit(SIGTRAP) | bit(SIGSYS);

/// What CPU timers send. The kernel prefers the thread that is running, if that does not block them.
pub const PROFILING: SignalSet = bit(libc::SIGPROF) | bit(libc::SIGVTALRM);

/// What a terminal stops a background process with.
pub const JOB_CONTROL: SignalSet = bit(libc::SIGTTIN) | bit(libc::SIGTTOU);

/// The member that Linux would deliver first.
pub fn first(set: SignalSet) -> Option<i32> {
    let preferred = if set & FAULTS == 0 { set } else { set & FAULTS };
    (preferred != 0).then(|| preferred.trailing_zeros() as i32 + 1)
}

/// glibc's `SIGSETXID`. Kicks share it, and a program can use it only with system calls of its own.
pub const KICK: i32 = 33;
const KICK_CODE: i32 = -0x4541;
/// What even a bound fiber's kernel thread leaves unblocked.
pub const ALWAYS_OPEN: SignalSet = BAD_ACCESS | bit(SIGSYS) | bit(KICK);

static OPEN_ON_WORKERS: AtomicU64 = AtomicU64::new(FAULTS | bit(KICK));

/// What a kernel thread that belongs to no one fiber leaves unblocked.
#[inline]
pub fn open_on_workers() -> SignalSet {
    OPEN_ON_WORKERS.load(SeqCst)
}

/// False if they were open already.
pub fn add_to_open_on_workers(set: SignalSet) -> bool {
    !OPEN_ON_WORKERS.fetch_or(set, SeqCst) & set != 0
}

static HAS_KICK_BEEN_REFUSED: AtomicBool = AtomicBool::new(false);

/// Makes a kernel thread of this process enter the signal trampoline, unless it has gone.
pub fn kick(tid: i32) {
    if send(tid, &SignalInfo::new(KICK, KICK_CODE, 0, 0)) == Err(Errno::AGAIN) {
        // The user's signal queue is full. A standard signal is never refused, but then comes with no details.
        HAS_KICK_BEEN_REFUSED.store(true, SeqCst);
        let _ = send(tid, &SignalInfo::new(SIGBUS, KICK_CODE, 0, 0));
    }
}

pub fn is_kick(info: &SignalInfo) -> bool {
    let has_no_details = || (info.code, info.sender()) == (libc::SI_USER, (0, 0));
    match info.signal {
        KICK => info.code == KICK_CODE,
        SIGBUS => HAS_KICK_BEEN_REFUSED.load(SeqCst) && (info.code == KICK_CODE || has_no_details()),
        _ => false,
    }
}

/// Whether this process has such a kernel thread.
pub fn exists(tid: i32) -> bool {
    // SAFETY: signal 0 is not sent.
    unsafe { syscall!(Sysno::tgkill, getpid(), tid, 0) != Err(Errno::SRCH) }
}

/// Only the thread itself may be sent a code that claims to come from the kernel or from `kill`.
pub fn send(tid: i32, info: &SignalInfo) -> Result<()> {
    // SAFETY: reads `info`.
    unsafe { syscall!(Sysno::rt_tgsigqueueinfo, getpid(), tid, info.signal, core::ptr::from_ref(info)) }
        .map(drop)
}

/// Sets the mask, and returns the old one.
pub fn set_mask(mask: SignalSet) -> SignalSet {
    let mut old = 0;
    // SAFETY: both sets are locals. With these arguments it cannot fail.
    let _ = unsafe {
        syscall!(Sysno::rt_sigprocmask, libc::SIG_SETMASK, &raw const mask, &raw mut old, SET_SIZE)
    };
    old
}

/// The blocked signals that wait for this kernel thread or for the process.
pub fn pending() -> SignalSet {
    let mut set = 0;
    // SAFETY: writes to a local. With these arguments it cannot fail.
    let _ = unsafe { syscall!(Sysno::rt_sigpending, &raw mut set, SET_SIZE) };
    set
}

/// Takes one of the pending signals in `set`, the thread's own first.
pub fn dequeue(set: SignalSet) -> Option<SignalInfo> {
    let (mut info, at_once) = (SignalInfo::new(0, 0, 0, 0), clock::to_timespec(0));
    // SAFETY: all three are locals.
    unsafe { syscall!(Sysno::rt_sigtimedwait, &raw const set, &raw mut info, &raw const at_once, SET_SIZE) }
        .ok()?;
    Some(info)
}

pub fn alt_stack() -> AltStack {
    let mut stack = AltStack::default();
    // SAFETY: writes to a local. With these arguments it cannot fail.
    let _ = unsafe { syscall!(Sysno::sigaltstack, 0, &raw mut stack) };
    stack
}

/// Sets the alternate stack, and returns the old one.
///
/// # Safety
/// The stack stays mapped while a signal can arrive.
pub unsafe fn set_alt_stack(stack: &AltStack) -> Result<AltStack> {
    let mut old = AltStack::default();
    // SAFETY: by the caller's promise.
    unsafe { syscall!(Sysno::sigaltstack, core::ptr::from_ref(stack), &raw mut old) }?;
    Ok(old)
}
