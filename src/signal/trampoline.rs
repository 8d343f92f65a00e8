//! The one handler that the kernel knows, and the way back from the program's handlers.

use super::actions::{self, Action};
use super::delivery::{self, Due};
use super::{alt_stack, mask, process};
use crate::arch::signal_frame::{Context, Interrupted, SignalInfo};
use crate::arch::{gate, interruptible, site, user_access};
use crate::fiber::{Fiber, Flag, attention};
use crate::scheduler::{Carrier, Scheduler, credentials, roaming};
use crate::sync::{Relaxed, SeqCst};
use crate::sys::signals::{self, ALL, BAD_ACCESS, FAULTS, bit};
use crate::sys::{self, Errno};

/// Runs on the carrier's signal stack, with every signal blocked.
pub(super) extern "C" fn enter(signal: i32, info: &mut SignalInfo, context: &mut Context) {
    let is_fault = FAULTS & bit(signal) != 0 && info.code > 0;
    if is_fault && user_access::recover(&mut context.registers) {
        return;
    }
    let is_vfork_child = |carrier: &&Carrier| {
        carrier.fiber().is_some_and(|fiber| fiber.is(Flag::Vforked)) && carrier.tid() != sys::gettid()
    };
    // SAFETY: the kernel has just described the stack.
    let Some(carrier) =
        unsafe { Carrier::owning(&context.alt_stack) }.filter(|carrier| !is_vfork_child(carrier))
    else {
        return enter_foreign(is_fault, info, context);
    };
    let is_kick = signals::is_kick(info);
    // A kick can merge with another signal.
    carrier.allow_kicks();
    credentials::catch_up(carrier);
    let Some(fiber) = carrier.fiber() else {
        let main = roaming::awaited_at(carrier);
        if is_fault {
            die(None, info, context);
        } else if is_kick {
        } else if is_stray(info, main) || main.is_none() {
            process::STRAYS.put(*info);
            Scheduler::tickle_first_workers();
        } else {
            record(carrier, info, Some(context));
            roaming::ring(carrier);
        }
        return;
    };

    // A kick always restarts a call, so whether the program's signal does is decided later.
    interruptible::interrupt(
        &mut context.registers,
        if is_kick { Errno::ERESTARTSYS } else { Errno::ERESTARTNOINTR },
    );
    let is_in_runtime =
        gate::catches(&mut context.registers, is_fault) || fiber.gate.in_runtime.load(Relaxed);
    if is_fault {
        // A trap comes after its instruction, and can wait for the way out. A fault would come again,
        // and no handler may run over the runtime's frames, which may hold locks.
        let can_wait = matches!(signal, libc::SIGSYS | libc::SIGTRAP);
        let is_blocked = fiber.signal_mask.load(Relaxed) & bit(signal) != 0;
        if is_blocked
            || (is_in_runtime && !can_wait)
            || (!is_in_runtime && !actions::get(signal).has_handler())
        {
            return die(Some(fiber), info, context);
        } else if !is_in_runtime {
            take_over(fiber, context);
            Due { info: *info, action: actions::take(signal) }.deliver(fiber, Interrupted::ByKernel(context));
        }
    }
    let owner = Some(fiber).filter(|fiber| fiber.own_tid() == Some(carrier.tid()));
    if is_kick {
    } else if is_stray(info, owner) {
        process::STRAYS.put(*info);
        fiber.demand(attention::PROCESS_SIGNAL);
    } else {
        record(carrier, info, owner.map(|_| &mut *context));
        fiber.demand(attention::RECORDED);
    }
    if !is_in_runtime && fiber.needs_attention() {
        attend(fiber, context);
    }
}

/// Whether this is a fault signal that was sent to the process, and that the kernel gave to a thread
/// that should not have it. `owner` is the fiber whose own kernel thread that is.
fn is_stray(info: &SignalInfo, owner: Option<&Fiber>) -> bool {
    let is_wrong_thread = match owner {
        Some(owner) => info.code == libc::SI_USER && owner.signal_mask.load(Relaxed) & bit(info.signal) != 0,
        None => info.code <= 0,
    };
    FAULTS & bit(info.signal) != 0 && is_wrong_thread
}

/// There is room for one signal, so a thread whose mask lets more in has it closed.
fn record(carrier: &Carrier, info: &SignalInfo, context: Option<&mut Context>) {
    carrier.recorded.put(*info);
    if let Some(context) = context {
        context.mask = ALL & !BAD_ACCESS;
        carrier.real_mask.store(!0, Relaxed);
    }
}

fn take_over(fiber: &Fiber, context: &mut Context) {
    fiber.gate.in_runtime.store(true, Relaxed);
    fiber.carrier().real_mask.store(ALL, Relaxed);
    context.registers.pc = site::from_stub(context.registers.pc);
}

/// Serves the attention word of a fiber that was running program code.
fn attend(fiber: &'static Fiber, context: &mut Context) {
    take_over(fiber, context);
    loop {
        if delivery::settle(fiber) {
            if let Some(due) = delivery::take_due(fiber) {
                due.deliver(fiber, Interrupted::ByKernel(context));
            }
        } else if fiber.gate.attention.load(SeqCst) & (attention::BIND | attention::YIELD) != 0 {
            // It cannot leave this carrier from the carrier's own stack, so it does so in an empty handler.
            extern "C" fn nothing() {}
            let due = Due { info: SignalInfo::new(0, 0, 0, 0), action: Action::calling(nothing) };
            due.deliver(fiber, Interrupted::ByKernel(context));
        } else if !fiber.needs_attention() {
            return hand_back(fiber, context);
        }
    }
}

/// Makes a context fit the carrier that `rt_sigreturn` is about to load it on.
fn hand_back(fiber: &Fiber, context: &mut Context) {
    let carrier = fiber.carrier();
    context.registers.pc = site::to_stub(context.registers.pc);
    context.alt_stack = carrier.signal_stack();
    context.mask = mask::real(fiber);
    carrier.real_mask.store(context.mask, Relaxed);
    fiber.gate.in_runtime.store(false, Relaxed);
}

/// Runs on the fiber's stack when a handler returns, perhaps on another carrier than it began on.
pub(super) extern "C" fn handler_returned(context: &mut Context) {
    signals::set_mask(ALL);
    let Some(fiber) = Fiber::current() else { return };
    fiber.gate.in_runtime.store(true, Relaxed);
    // SAFETY: it is the running fiber.
    unsafe { fiber.with_room(|| mask::set_for_handler(fiber, context.mask)) };
    // The kernel, too, ignores a stack that it cannot put back.
    let _ = alt_stack::set(fiber, context.registers.sp, context.alt_stack);
    hand_back(fiber, context);
    if fiber.gate.attention.load(SeqCst) != 0 {
        // Arrives once the context is loaded, so the next frame reuses this one's room.
        signals::kick(fiber.carrier().tid());
    }
}

/// Ends the process at the interrupted instruction, so that a core file shows it.
fn die(fiber: Option<&Fiber>, info: &SignalInfo, context: &mut Context) {
    context.registers.pc = site::from_stub(context.registers.pc);
    context.mask &= !bit(info.signal);
    delivery::raise_by_default(fiber, info);
}

/// Does the kernel's part for a thread that is no fiber, such as the child of a `vfork`.
fn enter_foreign(is_fault: bool, info: &mut SignalInfo, context: &mut Context) {
    if signals::is_kick(info) {
        return;
    }
    let action = actions::get(info.signal);
    if action.has_handler() {
        signals::set_mask(context.mask | action.blocks(info.signal));
        // SAFETY: the program gave this address as a signal handler.
        let handler: extern "C" fn(i32, &mut SignalInfo, &mut Context) =
            unsafe { core::mem::transmute(action.handler) };
        handler(info.signal, info, context);
    } else if is_fault || !action.ignores(info.signal) {
        die(None, info, context);
    }
}
