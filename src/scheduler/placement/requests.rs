//! How one thread asks another to change its placement, and how that one answers.

use super::{Reasons, bind, diverge, home, unbind};
use crate::fiber::{Attention, Current, Fiber, registry};
use crate::log;
use crate::outcome::{Interrupted, Outcome, Restart};
use crate::scheduler::{Lifecycle, park};
use crate::sys::Sysno;
use crate::sys::clock::{Deadline, MICROSECOND};

/// The requests that can be met only on a kernel thread of the fiber's own.
const BINDING: Attention =
    Attention::RECALL.union(Attention::PIN).union(Attention::DIVERGE).union(Attention::UNHOOK);

/// A call that a bound fiber is blocked in need not be disturbed. The bit is set before the look, since
/// the main thread leaves home without the registry's lock: it sees the bit, or is seen to have left.
fn ask_to_bind(target: &'static Fiber, request: Attention) {
    target.demand(request);
    if !target.is_bound() {
        park::interrupt(target, request);
    }
}

/// `UNHOOK` does not count. It may yet be withdrawn, which would leave the fiber bound for no reason.
pub(super) fn is_asked_to_bind(fiber: Current) -> bool {
    fiber.attention().intersects(BINDING.difference(Attention::UNHOOK))
}

/// Has the thread with this id pinned, and returns its kernel thread. `id` is returned as it is if it
/// names no fiber. The caller's own call is interrupted until that thread has got there.
pub fn pin_thread(caller: Current, id: i32, call: Sysno, also_diverges: bool) -> Outcome<i32> {
    if id == caller.id() {
        super::pin(caller, call);
        if also_diverges {
            diverge(caller);
        }
        return Ok(caller.carrier().tid());
    }
    let found = registry::with(id, |target| {
        let is_pinned =
            target.reasons().contains(Reasons::PINNED) || target.attention().contains(Attention::PIN);
        if !is_pinned && registry::is_virtual(target.id()) {
            log!(Info, "thread {} bound: {}", target.id(), call.name());
        }
        target.placement_state().note_pinning_call(call);
        // Read first: a fiber that was bound then has yet to see the request if it leaves.
        let tid = target.own_tid().filter(|_| target.is_bound());
        if !is_pinned || also_diverges {
            ask_to_bind(
                target,
                if also_diverges { Attention::PIN | Attention::DIVERGE } else { Attention::PIN },
            );
        }
        tid
    });
    found.unwrap_or(Some(id)).ok_or_else(|| {
        park::park(caller, Some(Deadline::after(50 * MICROSECOND)));
        Interrupted(Restart::Always)
    })
}

/// The fiber must not end meanwhile. It moves before its next system call.
pub fn ask_to_hook(target: &'static Fiber, is_hooked: bool) {
    let (request, opposite) = if is_hooked {
        (Attention::REHOOK, Attention::UNHOOK)
    } else {
        (Attention::UNHOOK, Attention::REHOOK)
    };
    target.withdraw(opposite);
    // A fiber may be between taking an earlier request and acting on it. So the bit is always set, and
    // before the look: the fiber sees the bit, or its new reasons are seen.
    target.demand(request);
    if target.reasons().contains(Reasons::UNHOOKED) == is_hooked {
        park::interrupt(target, request);
    }
}

/// Has a bound fiber look whether it must still be. A call that it is blocked in, in the kernel, is not disturbed.
pub fn ask_to_reconsider(target: &'static Fiber) {
    target.demand(Attention::RECONSIDER);
    park::wake(target, None);
}

/// Asks the main thread to come home, if it is roaming.
pub fn recall_main() {
    if let Some(main) = home::main().filter(|main| main.is_roaming()) {
        park::interrupt(main, Attention::RECALL);
    }
}

/// Acts on the requests that the fiber has taken from its attention word. It does not suspend the
/// fiber: if that would be needed, it leaves `RECALL` set, for a caller that can `come_home`.
pub fn answer(fiber: Current, requests: Attention) {
    let mut reasons = Reasons::empty();
    reasons.set(Reasons::PINNED, requests.contains(Attention::PIN));
    reasons.set(Reasons::UNHOOKED, requests.contains(Attention::UNHOOK));
    if fiber.is_roaming() && requests.intersects(BINDING) {
        fiber.set_reasons(fiber.reasons() | reasons);
        fiber.demand(Attention::RECALL | requests & Attention::DIVERGE);
    } else if !reasons.is_empty() || requests.contains(Attention::DIVERGE) {
        bind(fiber, reasons);
        if requests.contains(Attention::DIVERGE) {
            diverge(fiber);
        }
    }
    if requests.contains(Attention::REHOOK) && fiber.reasons().contains(Reasons::UNHOOKED) {
        unbind(fiber, Reasons::UNHOOKED);
    }
    if requests.contains(Attention::RECONSIDER) {
        Fiber::reconsider(fiber);
    }
}
