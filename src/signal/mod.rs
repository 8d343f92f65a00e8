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
use crate::scheduler::{self, Carrier};
use crate::sys::Result;
use crate::sys::signals::{self, bit};

pub use process::after_fork;

/// Takes over the signal state of the calling thread, which becomes `main`.
pub fn take_over(main: Current) -> Result<()> {
    main.set_alt_stack(alt_stack::normalised(Carrier::adopt_caller(*main)?));
    actions::take_over();
    Ok(())
}

/// Sends a signal to a shared fiber, which cannot end or be bound meanwhile.
pub fn send(target: &'static Fiber, info: SignalInfo, sender: Current) -> Result<()> {
    let is_blocked = || target.signal_mask() & bit(info.signal) != 0;
    if !is_blocked() && actions::get(info.signal).ignores(info.signal) {
        return Ok(());
    }
    target.pending.lock().push(info)?;
    // Pairs with `mask::changed`, which stores the mask and then looks at the queue.
    match is_blocked() {
        true => {}
        false if sender.is(target) => target.demand(Attention::SIGNAL),
        false => scheduler::interrupt(target, Attention::SIGNAL),
    }
    Ok(())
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
