//! Waiting for a condition in a way that a deadline or a signal can end.

use crate::fiber::Current;
use crate::sys::clock::Deadline;
use crate::{scheduler, signal};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    TimedOut,
    /// One of the program's signal handlers is due.
    Interrupted,
}

/// Parks the running fiber until `is_done`. Whoever makes that true must then wake it.
#[inline(always)]
pub fn until(
    fiber: Current,
    deadline: Option<Deadline>,
    mut is_done: impl FnMut() -> bool,
) -> Result<(), Stop> {
    loop {
        if is_done() {
            return Ok(());
        } else if fiber.needs_attention() {
            if signal::is_handler_due(fiber) {
                return Err(Stop::Interrupted);
            }
        } else if deadline.is_some_and(Deadline::has_passed) {
            return Err(Stop::TimedOut);
        } else {
            scheduler::park(fiber, deadline);
        }
    }
}
