//! Follows the loader's calls, so that each object is patched before it runs and forgotten when it goes.
//!
//! The loader maps an object's file from its start, then its other segments, and then closes it. Its
//! own lock lets it load only one at a time.

use alloc::vec::Vec;

use libc::{MAP_DENYWRITE, PROT_EXEC};

use super::{Object, Refusal, Survey, patch};
use crate::arch::gate::Frame;
use crate::arch::site::{self, Maker};
use crate::fiber::Current;
use crate::outcome::{self, Restart};
use crate::scheduler::net;
use crate::sync::{AtomicBool, AtomicUsize, Relaxed};
use crate::sys::{self, Sysno, memory};
use crate::{log, syscalls, thread};

/// Where the start of the object that is being loaded is mapped, or 0.
static START: AtomicUsize = AtomicUsize::new(0);
static HAS_NEW_CODE: AtomicBool = AtomicBool::new(false);

#[cold]
pub fn serve(frame: &mut Frame, fiber: Current) -> Option<Restart> {
    let name = Sysno::new(frame.registers.syscall_number());
    let [address, length, protection, flags, _, offset] = frame.registers.syscall_arguments();
    if name == Some(Sysno::munmap) {
        // Nobody else can have the addresses yet.
        forget(address, length);
        if START.load(Relaxed) == address {
            HAS_NEW_CODE.store(false, Relaxed);
        }
    }
    if let restart @ Some(_) = syscalls::serve(frame, fiber) {
        return restart;
    }
    match (name, outcome::from_register(frame.registers.result)) {
        (Some(Sysno::mmap | Sysno::mprotect), Err(_)) => HAS_NEW_CODE.store(false, Relaxed),
        (Some(Sysno::mmap), Ok(mapped)) if flags as i32 & MAP_DENYWRITE != 0 => {
            if offset == 0 {
                // A foreign thread may have unloaded what was there.
                forget(mapped, length);
                START.store(mapped, Relaxed);
            }
            HAS_NEW_CODE.fetch_or(protection as i32 & PROT_EXEC != 0, Relaxed);
        }
        (Some(Sysno::close), _) => {
            let start = START.swap(0, Relaxed);
            if HAS_NEW_CODE.swap(false, Relaxed)
                && let Err(reason) = admit(start)
            {
                thread::fallback::begin_or_unhook(fiber, &reason);
            }
        }
        _ => {}
    }
    None
}

fn admit(start: usize) -> Result<(), Refusal> {
    // SAFETY: the loader has just mapped it, and waits for us.
    let gap = match (start != 0).then(|| unsafe { Object::at(start) }).flatten() {
        Some(object) if object.holds_go() => return Err(Refusal::NewGo),
        Some(object) => {
            let mut plans = Vec::new();
            let gap = patch::plan_object(&Survey::of(&object, Maker::Other), &[], &mut plans);
            for mut plan in plans {
                // SAFETY: none of its code has run yet.
                unsafe { plan.toggle() };
                plan.commit();
            }
            gap.unwrap_or_else(Some)
        }
        None => Some(Refusal::NoHeaders),
    };
    gap.filter(|gap| raise_net(Some(gap)).is_err()).map_or(Ok(()), Err)
}

/// Has the kernel trap the calls that `gap` leaves unseen.
pub(super) fn raise_net(gap: Option<&Refusal>) -> sys::Result<()> {
    net::raise()?;
    if let Some(gap) = gap {
        log!(Info, "the kernel traps the calls that have no patch: {gap}");
    }
    Ok(())
}

fn forget(address: usize, length: usize) {
    for stubs in site::forget(address..address.saturating_add(length)) {
        // SAFETY: the code that led there has gone, or is going.
        let _ = unsafe { memory::unmap(stubs.start, stubs.len()) };
    }
}
