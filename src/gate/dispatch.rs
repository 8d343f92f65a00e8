//! What happens between the gate's entry and its exit.

use crate::arch::gate::{Frame, Handlers, Header};
use crate::arch::signal_frame::Interrupted;
use crate::arch::{controls, float, site};
use crate::fiber::{Fiber, Flag};
use crate::io::lifecycle;
use crate::scheduler::roaming;
use crate::signal;
use crate::sync::Relaxed;
use crate::sys::{Errno, Result, Sysno, signals};
use crate::syscalls::table::{self, Way};
use crate::syscalls::{self, Call};
use crate::thread::outside;

pub const HANDLERS: Handlers = Handlers { dispatch, attend, foreign };

extern "C" fn dispatch(frame: &mut Frame, header: &'static Header) {
    let fiber = Fiber::from_header(header);
    fiber.frame.store(core::ptr::from_mut(frame) as usize, Relaxed);
    let number = frame.registers.result as u32 as usize;
    // SAFETY: the gate found the fiber in the caller's thread-local storage.
    unsafe {
        fiber.with_room(
            #[inline(always)]
            || {
                dispatch_with_room(frame, fiber);
                if fiber.own_tid().is_some() {
                    look_outside(fiber, number);
                }
            },
        )
    }
}

/// For a thread that other processes can name, after a call through which it may have heard from one.
#[inline(never)]
fn look_outside(fiber: &'static Fiber, number: usize) {
    if table::rule(number).is_some_and(|rule| matches!(rule.way, Way::Parks | Way::Slow)) {
        if number != libc::SYS_futex as usize {
            outside::expect_change(fiber);
        }
        if roaming::is_away(fiber) {
            signal::process::await_home(fiber);
        }
    }
}

#[inline(always)]
fn dispatch_with_room(frame: &mut Frame, fiber: &'static Fiber) {
    if controls::may_use_tiles() && float::tiles_in_use() {
        signal::binding::pin(fiber, Sysno::arch_prctl);
    }
    let traits = site::traits(frame.continuation());
    let is_usual =
        !(traits.is_raw || traits.uses_wide_vectors || fiber.is(Flag::Bound) || fiber.is(Flag::Vforked));
    if is_usual && !fiber.needs_attention() {
        match syscalls::serve_quickly(fiber, &frame.registers) {
            Some(Err(code @ (Errno::ERESTARTSYS | Errno::ERESTARTNOINTR))) => interrupt(fiber, frame, code),
            Some(result) => return frame.registers.result = encode(result),
            None => {}
        }
    }
    dispatch_by_table(frame, fiber);
}

#[inline(never)]
fn dispatch_by_table(frame: &mut Frame, fiber: &'static Fiber) {
    if fiber.is(Flag::Vforked) {
        end_vfork(fiber);
    }
    if fiber.is(Flag::Bound) {
        fiber.called_at.store(crate::sys::clock::ticks(), Relaxed);
    }
    let result = loop {
        // A signal that came before the call is handled before it.
        let result = if fiber.needs_attention() { Err(Errno::ERESTARTNOINTR) } else { serve(fiber, frame) };
        match result {
            Err(code @ (Errno::ERESTARTSYS | Errno::ERESTARTNOINTR | Errno::ERESTARTNOHAND)) => {
                interrupt(fiber, frame, code)
            }
            result => break result,
        }
    };
    frame.registers.result = encode(result);
}

#[inline]
fn encode(result: Result<usize>) -> usize {
    result.unwrap_or_else(Errno::into_ret)
}

#[inline(always)]
fn serve(fiber: &'static Fiber, frame: &mut Frame) -> Result<usize> {
    let number = frame.registers.result as u32 as usize;
    let keeps_wide_registers = may_lose_wide_registers(fiber, number, frame);
    let mut call = Call { fiber, number, arguments: frame.registers.syscall_arguments(), frame };
    if keeps_wide_registers {
        float::keeping_wide_registers(|| syscalls::serve(&mut call))
    } else {
        syscalls::serve(&mut call)
    }
}

/// The runtime leaves them alone, but another fiber would not. The callers of glibc's own locks and
/// of `sched_yield` cannot have anything there.
#[inline]
fn may_lose_wide_registers(fiber: &Fiber, number: usize, frame: &Frame) -> bool {
    let traits = site::traits(frame.continuation());
    let is_hot = number == libc::SYS_futex as usize || number == libc::SYS_sched_yield as usize;
    let can_park =
        || !fiber.is(Flag::Bound) && table::rule(number).is_some_and(|rule| rule.way == Way::Parks);
    traits.uses_wide_vectors || ((traits.is_raw || (!is_hot && can_park())) && float::wide_registers_in_use())
}

/// Enters the handler that ended a call. Returns, for the call to be made again, if none is due.
#[cold]
fn interrupt(fiber: &'static Fiber, frame: &mut Frame, code: Errno) {
    let Some(due) = signal::next_due(fiber) else { return };
    if due.restarts(code) {
        frame.step_back();
    } else {
        frame.registers.result = encode(Err(Errno::EINTR));
    }
    due.deliver(fiber, Interrupted::AtGate(frame))
}

extern "C" fn attend(frame: &mut Frame, header: &'static Header) {
    let fiber = Fiber::from_header(header);
    let attend = || {
        if let Some(due) = signal::next_due(fiber) {
            due.deliver(fiber, Interrupted::AtGate(frame))
        }
    };
    // SAFETY: as in `dispatch`.
    unsafe { fiber.with_room(attend) }
}

/// The parent is running again, so its child has called `exec` or has ended.
#[cold]
fn end_vfork(fiber: &Fiber) {
    fiber.clear(Flag::Vforked);
    fiber.clear(Flag::ChildNeedsMask);
    fiber.install();
    lifecycle::share_all();
}

extern "C" fn foreign(frame: &mut Frame, parent: Option<&'static Header>) {
    if super::rehearsal::intercepts(frame) {
        return;
    }
    if let Some(parent) = parent.map(Fiber::from_header).filter(|parent| parent.clear(Flag::ChildNeedsMask)) {
        signals::set_mask(parent.signal_mask.load(Relaxed));
    }
    syscalls::serve_foreign(frame.registers.result, frame.registers.syscall_arguments());
    frame.step_back();
}
