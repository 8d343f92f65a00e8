//! The one handler that the kernel knows, and the way back from the program's handlers.

use super::actions::{self, Action};
use super::delivery::{self, Due};
use super::{alt_stack, mask, process};
use crate::arch::signal_frame::{Context, HandlerReturn, Origin, SignalFrames, SignalInfo};
use crate::arch::{gate, interruptible, site, user_access};
use crate::fiber::{Attention, Borrowers, Current, Fiber};
use crate::outcome::Restart;
use crate::scheduler::carrier::shared_mask;
use crate::scheduler::{Carrier, Scheduler, credentials, net, placement};
use crate::sys;
use crate::sys::signals::{self, ALL, BAD_ACCESS, FAULTS, KICK, PROFILING, bit};

/// Runs on the carrier's signal stack, with every signal blocked.
pub(super) extern "C" fn enter(signal: i32, info: &mut SignalInfo, context: &mut Context) {
    let is_fault = FAULTS & bit(signal) != 0 && info.code > 0;
    if is_fault && (user_access::recover(&mut context.registers) || enters_gate(info, context)) {
        return;
    }
    let is_vfork_child = |carrier: &&Carrier| {
        carrier.fiber().is_some_and(|fiber| fiber.borrowers().contains(Borrowers::VFORK))
            && carrier.tid() != sys::gettid()
    };
    // SAFETY: the kernel has just described the stack.
    let Some(carrier) =
        unsafe { Carrier::owning(&context.alt_stack) }.filter(|carrier| !is_vfork_child(carrier))
    else {
        return enter_foreign(is_fault, info, context);
    };
    // A kick can merge with another signal, so every signal does a kick's work too.
    carrier.allow_kicks();
    credentials::catch_up(carrier);
    net::cover();
    match carrier.fiber() {
        // SAFETY: this kernel thread is running the fiber.
        Some(fiber) => enter_on_fiber(unsafe { Current::new(fiber) }, is_fault, info, context),
        None if is_fault => die(None, info, context),
        None => enter_between_fibers(carrier, info, context),
    }
}

/// Sends a system call that has met a trap or the net on to the gate. False for any other fault.
fn enters_gate(info: &SignalInfo, context: &mut Context) -> bool {
    let registers = &mut context.registers;
    if info.signal == libc::SIGSEGV && site::is_trap(registers.pc) {
        registers.pc = site::to_stub(registers.pc);
    } else if (info.signal, info.code) != (libc::SIGSYS, net::CAUGHT) || !net::is_up() {
        return false;
    } else if !gate::divert(registers, info) {
        net::uncover();
    }
    true
}

fn enter_between_fibers(carrier: &Carrier, info: &SignalInfo, context: &mut Context) {
    let main = placement::awaited_at(carrier);
    if signals::is_kick(info) {
        // A carrier that is starting or ending has every signal blocked, and so does not get here.
        if main.is_none()
            && carrier.real_mask().is_some_and(|mask| mask | PROFILING == shared_mask() | PROFILING)
        {
            context.mask = shared_mask();
            carrier.note_mask(Some(context.mask));
        }
    } else if main.is_none_or(|main| is_misdirected(info, main, true)) {
        process::prefer(carrier.last_fiber());
        process::MISDIRECTED.put(*info);
        Scheduler::tickle_first_workers();
    } else {
        record(carrier, info, Some(context));
        placement::wake_home(carrier);
    }
}

fn enter_on_fiber(fiber: Current, is_fault: bool, info: &SignalInfo, context: &mut Context) {
    let is_kick = signals::is_kick(info);
    // The kernel restarts any call after a kick, so whether the program's signal does is decided later.
    interruptible::interrupt(
        &mut context.registers,
        if is_kick { Restart::IfAsked } else { Restart::Always },
    );
    let is_in_runtime = gate::catches(&mut context.registers, is_fault) || fiber.is_in_runtime();
    if is_fault {
        // A trap comes after its instruction, and can wait for the way out. A fault would come again,
        // and no handler may run over the runtime's frames, which may hold locks.
        let can_be_handled = if is_in_runtime {
            matches!(info.signal, libc::SIGSYS | libc::SIGTRAP)
        } else {
            actions::get(info.signal).has_handler()
        };
        if !can_be_handled || fiber.signal_mask() & bit(info.signal) != 0 {
            return die(Some(*fiber), info, context);
        } else if !is_in_runtime {
            take_over(fiber, context);
            deliver(Due { info: *info, action: actions::take(info.signal) }, fiber, context);
        }
    }
    let is_owner = fiber.own_tid() == fiber.running_on();
    if is_kick {
        if fiber.carrier().real_mask() != Some(mask::real(fiber)) {
            fiber.demand(Attention::RECORDED);
        }
    } else if is_misdirected(info, &fiber, is_owner) {
        process::MISDIRECTED.put(*info);
        fiber.demand(Attention::PROCESS_SIGNAL);
    } else {
        record(fiber.carrier(), info, is_owner.then_some(&mut *context));
        fiber.demand(Attention::RECORDED);
    }
    if !is_in_runtime && fiber.needs_attention() {
        attend(fiber, context);
    }
}

fn deliver(due: Due, fiber: Current, context: &Context) -> ! {
    // SAFETY: the kernel interrupted the fiber's program there, and the trampoline's frames own nothing.
    unsafe { due.deliver(fiber, Origin::ByKernel(context)) }
}

/// Whether this is a signal that carriers cannot block, that was sent to the process, and that `fiber`
/// should not have. `is_owner` if the kernel gave it to the fiber's own kernel thread.
fn is_misdirected(info: &SignalInfo, fiber: &Fiber, is_owner: bool) -> bool {
    let (is_among, is_blocked) =
        (|set| set & bit(info.signal) != 0, fiber.signal_mask() & bit(info.signal) != 0);
    if is_among(PROFILING) {
        !is_owner && is_blocked
    } else if is_owner {
        is_among(FAULTS | bit(KICK)) && is_blocked && matches!(info.code, libc::SI_USER | libc::SI_QUEUE)
    } else {
        is_among(FAULTS | bit(KICK)) && info.code <= 0
    }
}

/// There is room for one signal besides the faults. So a thread whose mask lets more in, and which
/// passes its `context`, has the mask closed.
fn record(carrier: &Carrier, info: &SignalInfo, context: Option<&mut Context>) {
    carrier.recorded.put(*info);
    if let Some(context) = context {
        context.mask = ALL & !BAD_ACCESS;
        carrier.note_mask(None);
    }
}

fn take_over(fiber: Current, context: &mut Context) {
    fiber.set_in_runtime(true);
    fiber.carrier().note_mask(Some(ALL));
    context.registers.pc = site::from_stub(context.registers.pc);
}

/// Serves the attention word of a fiber that was running program code.
fn attend(fiber: Current, context: &mut Context) {
    take_over(fiber, context);
    loop {
        if fiber.attention().contains(Attention::LEAVE) {
            gate::interpose_visit(&mut context.registers);
            return hand_back(fiber, context);
        } else if delivery::settle(fiber) {
            if let Some(due) = delivery::take_due(fiber) {
                deliver(due, fiber, context);
            }
        } else if fiber.attention().intersects(Attention::RECALL | Attention::YIELD) {
            // It cannot leave this carrier from the carrier's own stack, so it does so in an empty handler.
            extern "C" fn nothing() {}
            let due = Due { info: SignalInfo::new(0, 0, 0, 0), action: Action::calling(nothing) };
            deliver(due, fiber, context);
        } else if !fiber.needs_attention() {
            return hand_back(fiber, context);
        }
    }
}

/// Makes a context fit the carrier that `rt_sigreturn` is about to load it on.
fn hand_back(fiber: Current, context: &mut Context) {
    let carrier = fiber.carrier();
    context.registers.pc = site::to_stub(context.registers.pc);
    context.alt_stack = carrier.signal_stack();
    context.mask = mask::real(fiber);
    carrier.note_mask(Some(context.mask));
    fiber.set_in_runtime(false);
}

impl HandlerReturn for SignalFrames {
    /// Runs on the fiber's stack, perhaps on another carrier than the handler began on.
    extern "C" fn handler_returned(context: &mut Context) {
        // It may stop being a fiber at any time until signals are blocked.
        let fiber =
            Fiber::of_caller().inspect(|_| _ = signals::set_mask(ALL)).and_then(|_| Fiber::of_caller());
        // SAFETY: it is the caller's fiber.
        let Some(fiber) = fiber.map(|fiber| unsafe { Current::new(fiber) }) else {
            context.registers.pc = site::to_stub(context.registers.pc);
            return;
        };
        fiber.set_in_runtime(true);
        fiber.with_room(|| mask::set_for_handler(fiber, context.mask));
        // The kernel, too, ignores a stack that it cannot put back.
        let _ = alt_stack::set(fiber, context.registers.sp, context.alt_stack);
        hand_back(fiber, context);
        if fiber.needs_attention() {
            // Arrives once the context is loaded, so the next frame reuses this one's room.
            signals::kick(fiber.carrier().tid());
        }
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
