//! Credentials, sandboxes and placement: settings of one kernel thread that its new threads inherit.

mod sandbox;
mod scheduling;

use libc::*;
pub use scheduling::{changes_caller, place_thread};

use super::{Call, identity};
use crate::arch::calls::legacy;
use crate::arch::controls;
use crate::fiber::{NAME_SIZE, registry};
use crate::outcome::{Error, Outcome};
use crate::scheduler::credentials;
use crate::sys::{Sysno, user};
use crate::thread;

/// Called before a call that sets something of the caller's that its later threads inherit.
pub fn diverge(call: &Call) -> Outcome<()> {
    sandbox::make_way(call)?;
    thread::change_inherited_state(call.fiber, call.name());
    Ok(())
}

fn diverged(call: &Call) -> Outcome {
    diverge(call)?;
    call.forward()
}

/// Through glibc these change every thread, and through `syscall` only the caller.
pub fn set_ids(call: &mut Call) -> Outcome {
    let [first, second, third, ..] = call.arguments;
    let change = [call.number, first, second, third];
    if call.is_raw() {
        diverged(call)
    } else if call.fiber.end_answering_setxid() {
        credentials::change_ahead(call.fiber.carrier(), change).map_err(Error)
    } else {
        credentials::change_everywhere(call.fiber.carrier(), change).map_err(Error)
    }
}

/// False for the forms of the sandboxing calls that only ask.
pub fn sets_something(call: &Call) -> bool {
    match Some(call.name()) {
        Some(Sysno::personality | Sysno::setfsuid | Sysno::setfsgid) => call.int(0) != -1,
        Some(Sysno::seccomp) => {
            !matches!(call.int(0) as u32, SECCOMP_GET_ACTION_AVAIL | SECCOMP_GET_NOTIF_SIZES)
        }
        legacy::arch_prctl => controls::changes_kernel_thread(call.int(0)),
        _ => true,
    }
}

pub fn unshare(call: &mut Call) -> Outcome {
    // Some namespaces need a process with one thread.
    thread::stop_workers_if_alone(call.fiber);
    let result = call.forward()?;
    if call.is(Sysno::unshare) && call.int(0) & CLONE_FILES != 0 && registry::count() > 1 {
        call.fiber.note_private_files();
    }
    Ok(result)
}

/// `capget` and `capset`, whose header holds a version and a thread's id.
pub fn capabilities(call: &mut Call) -> Outcome {
    let [version, id] = user::read::<[i32; 2]>(call.arguments[0])?;
    let mut header = [version, if id == call.fiber.id() { 0 } else { identity::stand_in(id) }];
    let result = call.forward_with(0, &raw mut header as usize);
    if header[0] != version {
        user::write(call.arguments[0], &header[0])?;
    }
    result
}

pub fn prctl(call: &mut Call) -> Outcome {
    const PR_GET_SPECULATION_CTRL: i32 = 52;
    const PR_GET_AUXV: i32 = 0x4155_5856;
    let (fiber, address) = (call.fiber, call.arguments[1]);
    if controls::prctl_forbids_ticks(call.int(0), call.int(1)) {
        crate::sys::clock::stop_reading_ticks();
    }
    match call.int(0) {
        PR_SET_NAME => {
            thread::rename(*fiber, user::read_string(address, &mut [0; NAME_SIZE - 1])?);
            if call.is_bound() { call.at_once(Sysno::prctl, call.arguments) } else { Ok(0) }
        }
        PR_GET_NAME if !call.is_bound() => {
            user::write(address, &fiber.name().padded())?;
            Ok(0)
        }
        PR_GET_TID_ADDRESS if registry::is_virtual(fiber.id()) => {
            // The kernel may have been built without it.
            call.forward()?;
            user::write(address, &fiber.clear_tid())?;
            Ok(0)
        }
        PR_SET_PDEATHSIG => call.pinned(),
        PR_CAP_AMBIENT if call.int(1) == PR_CAP_AMBIENT_IS_SET => call.forward(),
        // These only ask, or set something of the whole process.
        PR_GET_NAME
        | PR_GET_TID_ADDRESS
        | PR_GET_PDEATHSIG
        | PR_GET_DUMPABLE
        | PR_SET_DUMPABLE
        | PR_GET_KEEPCAPS
        | PR_GET_SECCOMP
        | PR_CAPBSET_READ
        | PR_GET_TSC
        | PR_GET_SECUREBITS
        | PR_GET_TIMERSLACK
        | PR_MCE_KILL_GET
        | PR_SET_MM
        | PR_SET_PTRACER
        | PR_SET_CHILD_SUBREAPER
        | PR_GET_CHILD_SUBREAPER
        | PR_GET_NO_NEW_PRIVS
        | PR_SET_THP_DISABLE
        | PR_GET_THP_DISABLE
        | PR_GET_SPECULATION_CTRL
        | PR_SET_MDWE
        | PR_GET_MDWE
        | PR_SET_VMA
        | PR_GET_AUXV => call.forward(),
        _ => diverged(call),
    }
}
