//! What happens between the gate's entry and its exit.

use crate::arch::gate::{Frame, Gate, Handlers, Header};
use crate::arch::signal_frame::Origin;
use crate::arch::site::Traits;
use crate::arch::{self, controls, float};
use crate::fiber::{Borrowers, Current, Fiber};
use crate::io::facts;
use crate::outcome::{self, Errno, Restart};
use crate::scheduler::{Carrier, net, placement};
use crate::sync::{AtomicBool, Relaxed};
use crate::sys::{self, Sysno, log, signals};
use crate::thread::{self, fallback};
use crate::{signal, syscalls};

static AUDITS: AtomicBool = AtomicBool::new(false);

pub fn set_audit(audits: bool) {
    AUDITS.store(audits, Relaxed);
}

/// # Safety
/// The gate found the header in the caller's thread-local storage.
#[inline(always)]
unsafe fn caller(header: &'static Header) -> Current {
    // SAFETY: by the caller's promise.
    unsafe { Current::new(Fiber::from_header(header)) }
}

#[allow(improper_ctypes_definitions, reason = "`arch::gate` checks how the result is laid out")]
impl Handlers for Gate {
    unsafe extern "C" fn dispatch(frame: &mut Frame, header: &'static Header) -> Option<Restart> {
        // SAFETY: the gate calls.
        let fiber = unsafe { caller(header) };
        fiber.note_entry(Some(frame));
        header.set_traits(frame.traits);
        fiber.with_room(
            #[inline(always)]
            || {
                let is_unusual = frame.traits.intersects(Traits::LOADER | Traits::NETTED);
                if is_unusual
                    || fiber.is_bound()
                    || controls::may_use_tiles()
                    || !fiber.borrowers().is_empty()
                {
                    return catch_up_and_serve(frame, fiber);
                }
                // A signal that came before the call is handled before it.
                if fiber.needs_attention() { Some(Restart::Always) } else { syscalls::serve(frame, fiber) }
            },
        )
    }

    /// Enters the handler that ended a call, if one is due.
    unsafe extern "C" fn interrupted(frame: &mut Frame, header: &'static Header, restart: Restart) {
        // SAFETY: the gate calls.
        let fiber = unsafe { caller(header) };
        fiber.with_room(|| {
            let Some(due) = signal::next_due(fiber) else {
                if fallback::is_due(fiber) {
                    frame.step_back();
                    // SAFETY: the frame is the program's, and nothing here needs dropping.
                    unsafe { fallback::leave(fiber, frame) }
                }
                return;
            };
            if due.restarts(restart) {
                frame.step_back();
            } else {
                frame.registers.result = outcome::to_register(Errno::INTR);
            }
            // SAFETY: the frame is the program's, and nothing here needs dropping.
            unsafe { due.deliver(fiber, Origin::AtGate(frame)) }
        });
    }

    unsafe extern "C" fn attend(frame: &mut Frame, header: &'static Header) {
        // SAFETY: the gate calls.
        let fiber = unsafe { caller(header) };
        fiber.with_room(|| {
            if let Some(due) = signal::next_due(fiber) {
                // SAFETY: the frame is the program's, and nothing here needs dropping.
                unsafe { due.deliver(fiber, Origin::AtGate(frame)) }
            } else if fallback::is_due(fiber) {
                // SAFETY: as above.
                unsafe { fallback::leave(fiber, frame) }
            }
        });
    }

    unsafe extern "C" fn foreign(frame: &mut Frame, lender: Option<&'static Header>) {
        if frame.traits.contains(Traits::NETTED) {
            frame.continue_at(frame.registers.pc);
        }
        if super::dry_run::intercepts(frame) || super::after_fallback::serve(frame) {
            return;
        }
        net::uncover();
        // SAFETY: the gate found the header in thread-local storage, where only fibers put theirs.
        let lender = lender.map(|header| unsafe { Fiber::from_header(header) });
        if let Some(parent) = lender.filter(|parent| parent.claim_vfork_mask()) {
            if let Some(carrier) = parent.last_carrier() {
                thread::note_child(carrier, sys::getpid());
            }
            signals::set_mask(parent.signal_mask());
        }
        syscalls::serve_foreign(frame.registers.syscall_number(), frame.registers.syscall_arguments());
        frame.step_back();
    }

    extern "C" fn has_fibers_locals() -> bool {
        // SAFETY: the kernel has just described the stack. A thread that `clone` makes starts with none.
        let carrier = || unsafe { Carrier::owning(&signals::alt_stack()) };
        !fallback::is_complete()
            && carrier()
                .and_then(Carrier::fiber)
                .is_some_and(|fiber| fiber.thread_pointer() == arch::thread::base())
    }
}

#[inline(never)]
fn catch_up_and_serve(frame: &mut Frame, fiber: Current) -> Option<Restart> {
    if frame.traits.contains(Traits::NETTED) {
        frame.continue_at(frame.registers.pc);
        audit(frame);
    }
    catch_up(fiber);
    if fiber.needs_attention() {
        Some(Restart::Always)
    } else if frame.traits.contains(Traits::LOADER) {
        super::loader::serve(frame, fiber)
    } else {
        syscalls::serve(frame, fiber)
    }
}

fn audit(frame: &Frame) {
    let number = frame.registers.syscall_number();
    if let Some(call) =
        Sysno::new(number).filter(|_| AUDITS.load(Relaxed) && syscalls::table::has_row(number))
    {
        log::write(format_args!("audit: no patch caught {call} at {:#x}", frame.registers.pc));
    }
}

/// Notes what the program has done since its last call.
#[inline(always)]
fn catch_up(fiber: Current) {
    if controls::may_use_tiles() && float::tiles_in_use() {
        placement::pin(fiber, controls::ASKS_FOR_TILES);
    }
    if !fiber.borrowers().is_empty() {
        net::cover();
    }
    // The parent of a `vfork` is running again, so its child has called `exec` or has ended.
    if fiber.borrowers().contains(Borrowers::VFORK) {
        fiber.set_borrowers(fiber.borrowers() & Borrowers::CLONE);
        facts::share_all();
    }
    if fiber.is_bound() {
        fiber.cpu.note_call();
        thread::reconsider_binding(fiber);
    }
}
