//! Keeps every kernel thread's user and group ids the same, as glibc does for the threads it knows.
//!
//! Each carrier must make each change exactly once: from ids (1000, 1000, 0), a second `setuid(0)`
//! gives more than the first. So changes are numbered, and a carrier remembers the last that it made.
//! glibc makes one change at a time.

use super::Carrier;
use super::roster::CARRIERS;
use crate::sync::{SeqCst, StaticU32, StaticUsize};
use crate::sys::{self, Result, Sysno, syscall};

/// The number of the latest change.
static CHANGES: StaticU32 = StaticU32::new(0);
/// Its system call and arguments.
static CALL: [StaticUsize; 4] = [const { StaticUsize::new(0) }; 4];

fn apply(call: [usize; 4]) -> Result<usize> {
    let number = Sysno::new(call[0]).ok_or(sys::Errno::NOSYS)?;
    // SAFETY: a call of the setuid family, with the program's arguments, which it keeps alive meanwhile.
    unsafe { syscall!(number, call[1], call[2], call[3]) }
}

/// Makes the change that glibc's signal asks of a bound thread, ahead of `change_everywhere`.
pub fn change_ahead(carrier: &Carrier, call: [usize; 4]) -> Result<usize> {
    carrier.credentials.store(CHANGES.load(SeqCst).wrapping_add(1), SeqCst);
    apply(call)
}

/// Makes a change on the caller, and returns only when every other carrier has made it too.
pub fn change_everywhere(carrier: &Carrier, call: [usize; 4]) -> Result<usize> {
    let result = apply(call);
    let change = CHANGES.load(SeqCst).wrapping_add(1);
    if result.is_err() {
        // Those that went ahead failed too, or glibc would have aborted.
        for other in CARRIERS.lock().values() {
            other.credentials.store(change.wrapping_sub(1), SeqCst);
        }
        return result;
    }
    for (slot, value) in CALL.iter().zip(call) {
        slot.store(value, SeqCst);
    }
    carrier.credentials.store(change, SeqCst);
    CHANGES.store(change, SeqCst);
    let mut round = 0u32;
    sys::await_briefly(u64::MAX, || {
        round += 1;
        // One that has been killed would never answer.
        if round.is_multiple_of(256) {
            super::killed::reap();
        }
        let carriers = CARRIERS.lock();
        let behind = carriers.values().filter(|other| other.credentials.load(SeqCst) != change);
        let mut is_done = true;
        for other in behind {
            other.kick();
            is_done = false;
        }
        is_done
    });
    result
}

/// Called by the trampoline.
pub fn catch_up(carrier: &Carrier) {
    let change = CHANGES.load(SeqCst);
    if carrier.credentials.load(SeqCst).wrapping_add(1) == change {
        if let Err(error) = apply(CALL.each_ref().map(|slot| slot.load(SeqCst))) {
            panic!(
                "a kernel thread cannot follow the program's change of credentials: {}",
                sys::describe(error)
            );
        }
        carrier.credentials.store(change, SeqCst);
    }
}
