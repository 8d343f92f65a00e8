//! Every signal has a handler.

use super::fiber::Fiber;
use crate::sync::SeqCst;

pub fn send(fiber: &Fiber) {
    fiber.has_signal.store(true, SeqCst);
    super::scheduler::wake(fiber, None);
}

pub fn is_handler_due(fiber: &Fiber) -> bool {
    fiber.needs_attention()
}
