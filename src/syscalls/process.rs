//! Making and ending threads and processes.

use libc::{CLONE_VFORK, CLONE_VM};

use super::{Call, cpu_clock, proc_files};
use crate::arch::calls::legacy;
use crate::arch::clone::CloneArguments;
use crate::arch::gate;
use crate::fiber::{Attention, Borrowers};
use crate::io::{cork, facts};
use crate::outcome::{Error, Interrupted, Outcome, Restart};
use crate::scheduler::{
    self,
    placement::{self, Reasons},
};
use crate::signal::{self, actions, mask};
use crate::sys::{Errno, Sysno, user};
use crate::{glibc, thread};

/// The size of `struct clone_args` in Linux 5.7 and later.
const CLONE3_WORDS: usize = 11;

/// Any of the calls that make a thread or a process, in the form of `clone3`.
#[inline]
pub fn clone_arguments(name: Sysno, arguments: [usize; 6]) -> Outcome<CloneArguments> {
    match Some(name) {
        Some(Sysno::clone) => Ok(CloneArguments::from_registers(arguments)),
        Some(Sysno::clone3) if arguments[1] < size_of::<CloneArguments>() => Err(Error(Errno::INVAL)),
        Some(Sysno::clone3) => Ok(user::read(arguments[0])?),
        legacy::vfork => {
            Ok(CloneArguments { flags: (CLONE_VM | CLONE_VFORK) as usize, ..Default::default() })
        }
        _ => Ok(CloneArguments::default()),
    }
}

pub fn clone(call: &mut Call) -> Outcome {
    let arguments = clone_arguments(call.name(), call.arguments)?;
    if !arguments.has(CLONE_VM) {
        fork(call, &arguments)
    } else if glibc::makes_thread(&arguments) && !call.is_raw() {
        thread::consider_roaming(call.fiber);
        // Lets earlier threads run, and free their stacks.
        if call.fiber.held_worker().is_none_or(|worker| worker.has_backlog()) {
            scheduler::spend_budget(call.fiber);
        }
        if call.fiber.needs_attention() {
            return Err(Interrupted(Restart::Always));
        }
        // SAFETY: the flags are those of a thread, and the call is glibc's own.
        Ok(unsafe { thread::spawn(call.fiber, &call.frame.registers, &arguments) }? as usize)
    } else {
        share_memory(call, &arguments)
    }
}

/// The child comes back through the gate on its copy of this stack, and only then moves to its own.
fn fork(call: &mut Call, arguments: &CloneArguments) -> Outcome {
    let mut stackless = call.arguments;
    let mut words = [0usize; CLONE3_WORDS];
    if call.is(Sysno::clone) {
        stackless[CloneArguments::STACK_ARGUMENT] = 0;
    } else if call.is(Sysno::clone3) && arguments.stack != 0 {
        let given = &mut words[..CLONE3_WORDS.min(call.arguments[1] / size_of::<usize>())];
        user::read_slice(call.arguments[0], given)?;
        (given[5], given[6]) = (0, 0);
        (stackless[0], stackless[1]) = (given.as_ptr() as usize, size_of_val(given));
    }
    let result = thread::fork(call.fiber, arguments, || call.forward_as(call.number, stackless));
    if result == Ok(0) {
        cpu_clock::forget_timers();
        if arguments.stack != 0 {
            call.frame.registers.sp = arguments.stack_top();
        }
    }
    result
}

/// The child shares the caller's thread-local storage, so from now on the gate asks the kernel who calls.
fn share_memory(call: &mut Call, arguments: &CloneArguments) -> Outcome {
    let fiber = call.fiber;
    if arguments.has(CLONE_VFORK) {
        placement::bind(fiber, Reasons::HAS_CHILDREN);
    } else {
        placement::pin(fiber, Sysno::clone);
    }
    if fiber.needs_attention() {
        return Err(Interrupted(Restart::Always));
    }

    facts::share_all();
    thread::note_child(fiber.carrier(), 0);
    if arguments.has(libc::CLONE_THREAD) {
        proc_files::expect_raw_threads();
    }
    if arguments.has(libc::CLONE_SETTLS) {
        gate::distrust_thread_pointers();
    }
    let child = if arguments.has(CLONE_VFORK) {
        Borrowers::VFORK | Borrowers::VFORK_NEEDS_MASK
    } else {
        Borrowers::CLONE
    };
    fiber.set_borrowers(fiber.borrowers() | child);
    call.in_callers_frame()
}

pub fn exit(call: &mut Call) -> Outcome {
    thread::exit(call.fiber, call.arguments[0] as u32)
}

pub fn exit_group(call: &mut Call) -> Outcome {
    cork::push_all();
    call.at_once(Sysno::exit_group, call.arguments)
}

/// The new program gets the fiber's mask, pending signals and ignored signals.
pub fn exec(call: &mut Call) -> Outcome {
    let fiber = call.fiber;
    if signal::is_handler_due(fiber) {
        return Err(Interrupted(Restart::Always));
    }
    cork::push_all();
    mask::set_real(fiber, fiber.signal_mask())?;
    fiber.pending.move_to_kernel(!0, fiber.carrier().tid());
    let result = fiber.carrier().without_kicks(|| actions::with_ignored_faults(|| call.forward()));
    fiber.demand(Attention::RECORDED);
    result.unwrap_or(Err(Interrupted(Restart::Always)))
}

pub fn may_hang(call: &Call) -> bool {
    call.int(if call.is(Sysno::wait4) { 2 } else { 3 }) & libc::WNOHANG == 0
}

pub fn wait(call: &mut Call) -> Outcome {
    /// Where `siginfo_t` has the process.
    const PID: usize = 16;
    let result = call.forward()?;
    let pid = if call.is(Sysno::wait4) {
        Ok(result as i32)
    } else {
        user::read(call.arguments[2].wrapping_add(PID))
    };
    if pid != Ok(0) {
        thread::reaped(call.fiber, pid.unwrap_or(0));
    }
    Ok(result)
}
