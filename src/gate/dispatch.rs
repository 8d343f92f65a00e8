//! What happens between the gate's entry and its exit.

use crate::arch::gate::{Frame, Gate, Handlers, Header};
use crate::arch::signal_frame::Origin;
use crate::arch::{controls, float};
use crate::fiber::{Borrowers, Current, Fiber};
use crate::io::facts;
use crate::outcome::{self, Errno, Restart};
use crate::scheduler::placement;
use crate::sys::signals;
use crate::{signal, syscalls};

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
        fiber.with_room(
            #[inline(always)]
            || {
                if fiber.is_bound() || controls::may_use_tiles() || !fiber.borrowers().is_empty() {
                    catch_up(fiber);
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
            let Some(due) = signal::next_due(fiber) else { return };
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
            }
        });
    }

    unsafe extern "C" fn foreign(frame: &mut Frame, lender: Option<&'static Header>) {
        if super::dry_run::intercepts(frame) {
            return;
        }
        // SAFETY: the gate found the header in thread-local storage, where only fibers put theirs.
        let lender = lender.map(|header| unsafe { Fiber::from_header(header) });
        if let Some(parent) = lender.filter(|parent| parent.claim_vfork_mask()) {
            signals::set_mask(parent.signal_mask());
        }
        syscalls::serve_foreign(frame.registers.syscall_number(), frame.registers.syscall_arguments());
        frame.step_back();
    }
}

/// Notes what the program has done since its last call.
#[inline(never)]
fn catch_up(fiber: Current) {
    if controls::may_use_tiles() && float::tiles_in_use() {
        placement::pin(fiber, controls::ASKS_FOR_TILES);
    }
    // The parent of a `vfork` is running again, so its child has called `exec` or has ended.
    if fiber.borrowers().contains(Borrowers::VFORK) {
        fiber.set_borrowers(fiber.borrowers() & Borrowers::CLONE);
        facts::share_all();
    }
    if fiber.is_bound() {
        fiber.cpu.note_call();
    }
}
