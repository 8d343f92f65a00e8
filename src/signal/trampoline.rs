//! The one handler that the kernel knows, and the way back from the program's handlers.

use super::actions::{self, Action};
use super::delivery::{self, Due};
use super::{alt_stack, mask, process};
use crate::arch::signal_frame::{Context, Interrupted, SignalInfo};
use crate::arch::{gate, interruptible, site, user_access};
use crate::fiber::{Fiber, Flag, attention};
use crate::scheduler::{Carrier, credentials, roaming};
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
    let Some(carrier) = Carrier::owning(&context.alt_stack).filter(|carrier| !is_vfork_child(carrier)) else {
        return enter_foreign(is_fault, info, context);
    };
    let is_kick = signals::is_kick(info);
    if is_kick {
        credentials::catch_up(carrier);
    }
    let Some(fiber) = carrier.fiber() else {
        if is_fault {
            die(None, info, context);
        } else if !is_kick && roaming::ring_if_home(carrier) {
            record(carrier, info, Some(context));
        } else if !is_kick {
            process::keep_stray(info);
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
        if fiber.signal_mask.load(Relaxed) & bit(signal) != 0 || !actions::get(signal).has_handler() {
            return die(Some(fiber), info, context);
        }
        // A trap comes after its instruction, and can wait for the way out. A fault would come again.
        if !is_in_runtime || !matches!(signal, libc::SIGSYS | libc::SIGTRAP) {
            take_over(fiber, context);
            Due { info: *info, action: actions::take(signal) }.deliver(fiber, Interrupted::ByKernel(context));
        }
    }
    if !is_kick {
        let has_own_mask = fiber.own_tid() == Some(carrier.tid());
        record(carrier, info, has_own_mask.then_some(context));
        fiber.demand(attention::RECORDED);
    }
    if !is_in_runtime && fiber.needs_attention() {
        attend(fiber, context);
    }
}

/// There is room for one signal, so a thread whose mask lets more in has it closed.
fn record(carrier: &Carrier, info: &SignalInfo, context: Option<&mut Context>) {
    carrier.recorded.set(Some(*info));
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
    mask::set_for_handler(fiber, context.mask);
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
