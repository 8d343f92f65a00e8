//! Making and ending threads and processes.

use libc::{CLONE_VFORK, CLONE_VM};

use super::Call;
use crate::arch::clone::CloneArguments;
use crate::fiber::{Flag, attention};
use crate::io::lifecycle;
use crate::scheduler;
use crate::signal::{self, actions, binding, mask};
use crate::sync::Relaxed;
use crate::sys::{Errno, Result, Sysno, user};
use crate::{glibc, thread};

/// The size of `struct clone_args` in Linux 5.7 and later.
const CLONE3_WORDS: usize = 11;

/// Any of the calls that make a thread or a process, in the form of `clone3`.
#[inline]
pub fn clone_arguments(name: Sysno, arguments: [usize; 6]) -> Result<CloneArguments> {
    match name {
        Sysno::clone => Ok(CloneArguments::from_registers(arguments)),
        Sysno::clone3 if arguments[1] < size_of::<CloneArguments>() => Err(Errno::EINVAL),
        Sysno::clone3 => user::read(arguments[0]),
        Sysno::vfork => Ok(CloneArguments { flags: (CLONE_VM | CLONE_VFORK) as usize, ..Default::default() }),
        _ => Ok(CloneArguments::default()),
    }
}

pub fn clone(call: &mut Call) -> Result<usize> {
    let arguments = clone_arguments(call.name(), call.arguments)?;
    if !arguments.has(CLONE_VM) {
        fork(call, &arguments)
    } else if glibc::makes_thread(&arguments) && !call.is_raw() {
        thread::consider_roaming(call.fiber);
        // Lets earlier threads run, and free their stacks.
        if call.fiber.carrier().worker().is_none_or(|worker| worker.has_backlog()) {
            scheduler::spend_budget(call.fiber);
        }
        if call.fiber.needs_attention() {
            return Err(Errno::ERESTARTNOINTR);
        }
        thread::spawn(call.fiber, &call.frame.registers, &arguments)
    } else {
        share_memory(call, &arguments)
    }
}

/// The child comes back through the gate on its copy of this stack, and only then moves to its own.
fn fork(call: &mut Call, arguments: &CloneArguments) -> Result<usize> {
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
    let result = thread::fork(
        call.fiber,
        arguments,
        || call.forward_as(call.number, stackless),
        super::cpu_clock::after_fork,
    );
    if result == Ok(0) && arguments.stack != 0 {
        call.frame.registers.sp = arguments.stack_top();
    }
    result
}

/// The child shares the caller's thread-local storage, so from now on the gate asks the kernel who calls.
fn share_memory(call: &mut Call, arguments: &CloneArguments) -> Result<usize> {
    let fiber = call.fiber;
    if arguments.has(CLONE_VFORK) {
        thread::become_parent(fiber);
    } else {
        binding::pin(fiber, Sysno::clone);
    }
    if fiber.needs_attention() {
        return Err(Errno::ERESTARTNOINTR);
    }

    lifecycle::share_all();
    fiber.set(if arguments.has(CLONE_VFORK) { Flag::Vforked } else { Flag::Cloned });
    if arguments.has(CLONE_VFORK) {
        fiber.set(Flag::ChildNeedsMask);
    }
    fiber.install();
    call.in_callers_frame()
}

pub fn exit(call: &mut Call) -> Result<usize> {
    thread::exit(call.fiber, call.arguments[0])
}

/// The new program gets the fiber's mask, pending signals and ignored signals.
pub fn exec(call: &mut Call) -> Result<usize> {
    let fiber = call.fiber;
    binding::pin(fiber, call.name());
    if signal::is_handler_due(fiber) {
        return Err(Errno::ERESTARTNOINTR);
    }
    mask::set_real(fiber, fiber.signal_mask.load(Relaxed))?;
    binding::flush_pending(fiber, !0);
    let result = fiber.carrier().without_kicks(|| actions::with_ignored_faults(|| call.forward()));
    fiber.demand(attention::RECORDED);
    result.unwrap_or(Err(Errno::ERESTARTNOINTR))
}

pub fn wait(call: &mut Call) -> Result<usize> {
    let options = call.int(if call.is(Sysno::wait4) { 2 } else { 3 });
    let result = if options & libc::WNOHANG == 0 { call.slow() } else { call.forward() };
    result.inspect(|_| thread::check_children(call.fiber))
}
