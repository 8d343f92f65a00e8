//! The net: where a call may have no patch, the kernel traps every call that is not the library's own.
//!
//! It rests on syscall user dispatch, from Linux 5.11, which each kernel thread must ask for by itself.

use core::ops::Range;

use super::Carrier;
use crate::sync::{Relaxed, SeqCst, StaticBool, StaticUsize};
use crate::sys::{Result, Sysno, clock, syscall};

pub const PR_SET_SYSCALL_USER_DISPATCH: i32 = 59;
/// The code of its `SIGSYS`.
pub const CAUGHT: i32 = 2;

static OWN_CODE: [StaticUsize; 2] = [const { StaticUsize::new(0) }; 2];
static IS_UP: StaticBool = StaticBool::new(false);

/// Says where the library's code is.
pub fn configure(own_code: Range<usize>) {
    OWN_CODE[0].store(own_code.start, Relaxed);
    OWN_CODE[1].store(own_code.len(), Relaxed);
}

fn set(is_on: bool) -> Result<()> {
    let [start, length] = OWN_CODE.each_ref().map(|word| if is_on { word.load(Relaxed) } else { 0 });
    // SAFETY: the trampoline takes the signals, and the runtime's own calls are spared.
    unsafe { syscall!(Sysno::prctl, PR_SET_SYSCALL_USER_DISPATCH, usize::from(is_on), start, length, 0) }
        .map(drop)
}

/// Only before it is up.
pub fn is_available() -> bool {
    set(false).is_ok()
}

#[inline]
pub fn is_up() -> bool {
    IS_UP.load(SeqCst)
}

pub fn raise() -> Result<()> {
    // The vDSO may make a call of its own, when the runtime has `SIGSYS` blocked.
    clock::avoid_vdso();
    set(true)?;
    if !IS_UP.swap(true, SeqCst) {
        for carrier in Carrier::all() {
            carrier.kick();
        }
    }
    Ok(())
}

/// Puts the calling kernel thread under the net, if that is up.
#[inline]
pub fn cover() {
    if is_up() {
        // It has worked before, and a seccomp filter that refuses it ends the use of fibers.
        let _ = set(true);
    }
}

/// Lets the calling kernel thread make a call from the program's code, until its next `cover`.
pub fn uncover() {
    if is_up() {
        // As in `cover`.
        let _ = set(false);
    }
}
