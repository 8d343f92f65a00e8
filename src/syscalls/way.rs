//! What is done round a handler, as its row of the table asks.

use super::call::{Call, Needs};
use super::privilege;
use crate::arch::gate::Frame;
use crate::arch::site::Traits;
use crate::fiber::Current;
use crate::io::cork;
use crate::outcome::{self, CannotPark, Error, Interrupted, Outcome, Restart};
use crate::scheduler::{batching, placement};
use crate::sys::own_fd;
use crate::{signal, thread};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    /// The handler parks the fiber where the call would block. If it cannot, the call is slow.
    Parks,
    /// The handler answers or adjusts it.
    Emulated,
    /// The fiber gives its worker away, so that the call may block in the kernel.
    Slow,
    /// The fiber is pinned first.
    Binds,
    /// The fiber is pinned, and leaves its scheduler so that its later threads inherit what the call sets.
    Diverges,
    /// Goes to the kernel, but not with a hidden descriptor, and a signal can interrupt it.
    Passes,
}

/// One row of the table. Each has its own copy of `serve`, from which the compiler drops what it does not need.
pub(super) trait Rule {
    const WAY: Way;
    const NEEDS: Needs;

    /// Whether this call is one that the way and `Needs::HOME` are meant for.
    fn applies(call: &Call) -> bool;

    fn handle(call: &mut Call) -> Outcome;
}

/// Serves the call in `frame` and puts the result there, unless it is interrupted.
pub(super) fn serve<R: Rule>(frame: &mut Frame, fiber: Current) -> Option<Restart> {
    let is_batched = R::NEEDS.contains(Needs::BATCHED);
    if is_batched || (R::WAY == Way::Parks && !R::NEEDS.contains(Needs::THREAD_WAIT)) {
        fiber.header().set_traits(frame.traits | Traits::MAYBE_WIDE);
    }
    let mut call = Call::new(fiber, frame, R::NEEDS);
    let outcome = if is_batched {
        batching::in_turn(
            fiber,
            call.site(),
            #[inline(always)]
            || act::<R>(&mut call),
        )
    } else {
        act::<R>(&mut call)
    };
    if matches!(R::WAY, Way::Parks | Way::Slow) && fiber.has_kernel_thread() {
        after_wait(fiber, R::NEEDS);
    }
    call.frame.registers.result = match outcome {
        Ok(value) => value,
        Err(Error(error)) => outcome::to_register(error),
        Err(Interrupted(restart)) => return Some(restart),
        Err(CannotPark) => unreachable!("a slow call does not park"),
    };
    None
}

#[inline(always)]
fn act<R: Rule>(call: &mut Call) -> Outcome {
    if !R::NEEDS.contains(Needs::IN_BURST) {
        cork::end_burst(call.fiber);
    }
    for index in R::NEEDS.descriptors() {
        if own_fd::is_hidden(call.int(index)) {
            // The kernel then gives the error of a descriptor that is not open.
            call.arguments[index] = i32::MAX as usize;
        }
    }
    if R::applies(call) {
        if R::NEEDS.contains(Needs::HOME) {
            placement::come_home(call.fiber);
        }
        match R::WAY {
            Way::Slow => return call.slowly(R::handle),
            Way::Binds => placement::pin(call.fiber, call.name()),
            Way::Diverges => privilege::diverge(call)?,
            Way::Parks | Way::Emulated | Way::Passes => {}
        }
    }
    match R::handle(call) {
        Err(CannotPark) => call.slow(),
        outcome => outcome,
    }
}

/// For a thread that other processes can name, after a call through which it may have heard from one.
#[inline(never)]
fn after_wait(fiber: Current, needs: Needs) {
    if !needs.contains(Needs::THREAD_WAIT) {
        thread::expect_outside_change(fiber);
    }
    if fiber.is_roaming() {
        signal::process::await_home(fiber);
    }
}
