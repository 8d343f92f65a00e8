//! Signals, with a mask, a queue and an alternate stack for each fiber.
//!
//! A signal for a shared fiber goes into its queue, and `scheduler::interrupt` makes the fiber look.
//! One for a bound fiber goes through the kernel, and the trampoline moves it to the same queue.
//! One for the process stays in the kernel until a thread that does not block it takes it.
//! Handlers run only on top of the program's own frames, never the runtime's.

pub mod actions;
pub mod alt_stack;
mod delivery;
pub mod mask;
pub mod process;
mod state;
mod trampoline;

pub use delivery::{Due, is_handler_due, next_due};

use crate::arch::signal_frame::SignalInfo;
use crate::fiber::{Attention, Current, Fiber};
use crate::outcome::{Error, Outcome};
use crate::scheduler::{self, Carrier};
use crate::sys::clock::MILLISECOND;
use crate::sys::signals::{self, SignalSet, bit};
use crate::sys::{self, Errno, Result};

pub use process::after_fork;

/// Takes over the signal state of the calling thread, which becomes `main`.
pub fn take_over(main: Current) -> Result<()> {
    main.set_alt_stack(alt_stack::normalised(Carrier::adopt_caller(*main)?));
    actions::take_over();
    Ok(())
}

/// Gives the kernel a bound fiber's pending signals and alternate stack, and returns its mask.
/// Every signal is blocked.
pub fn hand_over(fiber: Current, stack_pointer: usize) -> SignalSet {
    let carrier = fiber.carrier();
    while let Some(info) =
        carrier.recorded.take(!0).or_else(|| process::MISDIRECTED.take(!fiber.signal_mask()))
    {
        fiber.pending.lock().accept(info);
    }
    fiber.pending.move_to_kernel(!0, carrier.tid());
    let mut stack = alt_stack::get(fiber, stack_pointer);
    stack.flags &= !libc::SS_ONSTACK;
    // SAFETY: it is the program's own, which passed the same checks as the kernel makes.
    let _ = unsafe { signals::set_alt_stack(&stack) };
    fiber.signal_mask()
}

/// Sends a signal to a fiber past the kernel. The fiber cannot end or be bound meanwhile.
pub fn send(target: &'static Fiber, info: SignalInfo, sender: Current) -> Result<()> {
    if target.signal_mask() & bit(info.signal) == 0 && actions::get(info.signal).ignores(info.signal) {
        return Ok(());
    }
    target.pending.lock().push(info)?;
    // Pairs with `mask::changed`, which stores the mask and then looks at the queue.
    match target.unwanted_signals() & bit(info.signal) != 0 {
        true => {}
        false if sender.is(target) => target.demand(Attention::SIGNAL),
        false => scheduler::interrupt(target, Attention::SIGNAL),
    }
    Ok(())
}

/// `sigtimedwait`, for a bound fiber. `wait` is the kernel's call.
///
/// The signals that are open on the workers are never left pending in the kernel.
pub fn await_one(fiber: Current, set: SignalSet, wait: impl FnOnce() -> Outcome) -> Outcome<Awaited> {
    const LONGEST_THEFT: u64 = 20 * MILLISECOND;
    let take =
        || fiber.pending.lock().take(set).or_else(|| process::MISDIRECTED.take(set)).map(Awaited::Held);
    fiber.awaiting(set & signals::open_on_workers(), || {
        match take().map_or_else(|| wait().map(Awaited::ByKernel), Ok) {
            // The kernel woke this thread for a signal, and another may have taken it first.
            Err(Error(Errno::INTR)) if set & signals::open_on_workers() & !bit(signals::KICK) != 0 => {
                sys::await_briefly(LONGEST_THEFT, || process::MISDIRECTED.set() & set != 0);
                take().ok_or(Error(Errno::INTR))
            }
            outcome => outcome,
        }
    })
}

pub enum Awaited {
    Held(SignalInfo),
    ByKernel(usize),
}

/// Takes what a failed write left pending on a shared carrier.
#[cold]
pub fn collect_write_signals(fiber: Current) {
    if !fiber.is_bound()
        && let Some(info) = signals::dequeue(bit(libc::SIGPIPE) | bit(libc::SIGXFSZ))
    {
        fiber.pending.lock().accept(info);
        fiber.demand(Attention::SIGNAL);
    }
}
