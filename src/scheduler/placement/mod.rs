//! The one state machine for where a fiber runs. `docs/architecture.md` has its diagram.
//!
//! A fiber makes its own transitions, and each keeps the counts of its scheduler's carriers and
//! members. Other threads only ask for one (`requests.rs`).

mod home;
mod requests;
mod state;
mod visit;

pub use home::{await_home_asleep, awaited_at, come_home, consider_roaming, home_mask, wake_home};
pub(super) use home::{fetch_main, send_home};
pub use requests::{answer, ask_to_hook, ask_to_reconsider, pin_thread, recall_main};
pub use state::{Placement, Reasons, State};
pub use visit::{Visit, move_to};

use Placement::{Bound, Shared, Tied};

use super::carrier::shared_mask;
use super::{Carrier, Lifecycle, Scheduler, Worker, park};
use crate::fiber::{Attention, Current, Fiber, registry};
use crate::log;
use crate::sync::Relaxed;
use crate::sys::{Sysno, signals};

// How a fiber begins.

/// Makes a new fiber a member of the worker's scheduler, and queues it there.
#[inline]
pub fn start_on_worker(fiber: &'static Fiber, worker: &'static Worker, is_tied: bool, parent: Current) {
    fiber.placement_state().replace_worker(Some(worker));
    if is_tied {
        fiber.change_placement(&[Shared], Tied);
    }
    worker.scheduler().join();
    park::schedule_new(fiber, parent);
}

/// Starts a new fiber on a kernel thread that was made for it, whose id it takes.
pub fn start_on_carrier(fiber: &'static Fiber, carrier: &Carrier) {
    fiber.set_reasons(Reasons::PINNED | Reasons::DIVERGED);
    fiber.change_placement(&[Shared], Bound);
    fiber.demand(Attention::RECORDED);
    carrier.start_dedicated(fiber);
}

/// Makes the caller the main thread, when the gate opens and in the child of a `fork`.
pub fn start_as_main(fiber: Current) {
    fiber.placement_state().reset();
    fiber.set_reasons(Reasons::MAIN);
    fiber.change_placement(&[Shared], Bound);
    registry::take_real_id(*fiber, fiber.carrier().tid());
    home::open(fiber);
}

/// For a process without the gate, in which a fiber only stands for a thread that parks in the kernel.
pub fn start_without_carrier(fiber: Current) {
    fiber.set_reasons(Reasons::DIVERGED);
    fiber.change_placement(&[Shared], Bound);
}

// The transitions.

/// Gives the fiber a kernel thread of its own. Its signal mask follows before its next call that can block.
pub fn bind(fiber: Current, reason: Reasons) {
    come_home(fiber);
    fiber.set_reasons(fiber.reasons() | reason);
    if !fiber.is_bound() {
        take_carrier(fiber);
    }
}

/// It does not suspend the fiber, so the signal trampoline may get here.
fn take_carrier(fiber: Current) {
    let carrier = fiber.carrier();
    park::give_worker_away(fiber);
    if let Some(worker) = fiber.worker() {
        worker.scheduler().release_carrier(carrier);
        if fiber.is_tied() {
            carrier.end_tied_run_early(worker);
        }
    }
    registry::set_own_tid(*fiber, carrier.tid(), || {
        fiber.change_placement(&[Shared, Tied], Bound);
        // `sigwait` and signalfd look only in the kernel.
        fiber.pending.move_to_kernel(shared_mask(), carrier.tid());
    });
    fiber.demand(Attention::RECORDED);
    fiber.give_identity_to_carrier();
}

/// Binds the fiber for good, because of a call that leaves state in its kernel thread.
pub fn pin(fiber: Current, call: Sysno) {
    fiber.placement_state().note_pinning_call(call);
    if !fiber.reasons().contains(Reasons::PINNED) && registry::is_virtual(fiber.id()) {
        log!(Info, "thread {} bound: {}", fiber.id(), call.name());
    }
    bind(fiber, Reasons::PINNED);
}

/// Takes one reason away, and lets the fiber share the workers again if that was the last.
/// It does not suspend the fiber.
pub fn unbind(fiber: Current, reason: Reasons) {
    fiber.set_reasons(fiber.reasons() - reason);
    let Some(worker) = fiber.worker().filter(|_| fiber.is_bound() && fiber.reasons().is_empty()) else {
        return;
    };
    let carrier = fiber.carrier();
    carrier.set_mask(signals::ALL);
    let has_left = registry::clear_own_tid_if(*fiber, || {
        // The kernel does not say which pending signals are this thread's own, so any keeps it bound.
        let may_leave = !requests::is_asked_to_bind(fiber)
            && signals::pending() == 0
            && worker.scheduler().reclaim_carrier(carrier);
        if may_leave {
            fiber.change_placement(&[Bound], Shared);
        }
        may_leave
    });
    if has_left {
        fiber.take_identity_from_carrier();
    }
    fiber.demand(Attention::RECORDED);
}

/// Binds the fiber and takes it out of its scheduler, whose workers lack something that its later
/// threads must inherit, or should stop.
pub fn diverge(fiber: Current) {
    bind(fiber, Reasons::DIVERGED);
    fiber.placement_state().threads_made_alone.store(0, Relaxed);
    if let Some(worker) = fiber.placement_state().replace_worker(None) {
        Fiber::left_scheduler(fiber);
        worker.scheduler().leave();
    }
}

/// Gives a bound fiber that has none the scheduler that it has just started, and so is a member of.
pub fn adopt_scheduler(fiber: Current, scheduler: &'static Scheduler) {
    assert!(fiber.is_bound() && fiber.worker().is_none());
    fiber.placement_state().replace_worker(scheduler.workers().first());
}

// How a fiber ends.

/// For a bound fiber, which then ends its kernel thread.
pub fn end_bound(fiber: Current) {
    diverge(fiber);
    home::close(&fiber);
}

/// For a fiber whose kernel thread has been killed. Its membership ends with `Lifecycle::killed`.
pub(super) fn end_killed(fiber: &Fiber) {
    if let Some(worker) = fiber.worker().filter(|_| !fiber.is_bound()) {
        worker.scheduler().forget_carrier();
        if fiber.is_tied() {
            worker.end_tied_run();
        }
    }
    home::close(fiber);
}

// When a transition is worth making.

/// Counts a wait in `epoll_wait`. While there are few kernel threads, a fiber that keeps waiting is an event loop.
#[inline]
pub fn is_event_loop(fiber: Current) -> bool {
    let waits = &fiber.placement_state().event_waits;
    waits.store(waits.load(Relaxed).wrapping_add(1), Relaxed);
    let room = || fiber.worker().map_or(0, |worker| 10 + 2 * worker.scheduler().workers().len());
    waits.load(Relaxed) == 0 && !fiber.is_tied() && Carrier::count() < room()
}

/// Counts a thread that is made by a fiber with no scheduler. True once it has shown that it makes many.
pub fn is_worth_a_scheduler(fiber: Current) -> bool {
    const FEW_THREADS: u8 = 8;
    let made = &fiber.placement_state().threads_made_alone;
    made.store(made.load(Relaxed).saturating_add(1), Relaxed);
    fiber.is_main() || made.load(Relaxed) > FEW_THREADS
}
