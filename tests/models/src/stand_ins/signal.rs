//! Serving the attention word as `src/signal/delivery.rs` does. Every signal has a handler.

use super::fiber::{Attention, Current, Fiber};
use super::kernel::{Kernel, Thread};
use crate::scheduler::{self, placement};

pub fn send(fiber: &'static Fiber) {
    scheduler::interrupt(fiber, Attention::SIGNAL);
}

pub fn is_handler_due(fiber: Current) -> bool {
    while fiber.needs_attention() {
        if fiber.attention().contains(Attention::RECALL) {
            placement::come_home(fiber);
        }
        let demands = fiber.withdraw(Attention::all());
        placement::answer(fiber, demands);
        if demands.contains(Attention::SIGNAL) {
            fiber.demand(Attention::SIGNAL);
            return true;
        }
    }
    false
}

/// Runs program code that makes no system call, and so notices only a kick, until a handler is due.
/// Says whether that took a kick.
pub fn compute(fiber: Current) -> bool {
    let mut was_kicked = false;
    while !is_handler_due(fiber) {
        Kernel::get().take_event(&Thread::current().kicks);
        fiber.carrier().allow_kicks();
        was_kicked = true;
    }
    was_kicked
}

pub mod process {
    pub fn has_misdirected() -> bool {
        false
    }

    pub fn route() {}
}
