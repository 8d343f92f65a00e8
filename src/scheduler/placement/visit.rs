//! Moving the running fiber to a worker of its choice, for the C API.

use super::Placement::{Roaming, RoamingTied, Shared, Tied};
use super::{Reasons, come_home, diverge, home};
use crate::fiber::Current;
use crate::scheduler::{Worker, park};
use crate::sync::Relaxed;
use crate::sys::signals::SignalSet;

/// `mask` is the fiber's signal mask. The caller makes sure that the worker has the fiber's rights.
/// False if the fiber must stay bound.
pub fn move_to(fiber: Current, worker: &'static Worker, is_tied: bool, mask: SignalSet) -> bool {
    if fiber.must_stay_bound() || (fiber.is_bound() && !home::may_roam(fiber)) {
        return false;
    }
    let (untied, tied) = if fiber.is_main() { (Roaming, RoamingTied) } else { (Shared, Tied) };
    worker.scheduler().join();
    let left = fiber.placement_state().replace_worker(Some(worker));
    // It travels tied, since whoever queues a tied fiber leaves it with the worker that it names.
    if fiber.is_bound() {
        home::leave(fiber, mask, tied, || true);
    } else {
        fiber.change_placement(&[untied, tied], tied);
        park::requeue(fiber);
    }
    if let Some(left) = left {
        left.scheduler().leave();
    }
    if !is_tied {
        fiber.change_placement(&[tied], untied);
        // Ends the tied run, which keeps the worker's other tied fibers waiting.
        park::requeue(fiber);
    }
    true
}

/// A stay on one worker, after which the fiber goes back to where it was.
pub struct Visit {
    /// The visit counts as a member of this worker's scheduler, which so keeps running.
    from: Option<&'static Worker>,
    was_tied: bool,
    was_home: bool,
}

impl Visit {
    /// Ties the fiber to `worker`. `None` if it must stay bound.
    pub fn begin(fiber: Current, worker: &'static Worker, mask: SignalSet) -> Option<Self> {
        let visit = Self { from: fiber.worker(), was_tied: fiber.is_tied(), was_home: fiber.is_bound() };
        if let Some(from) = visit.from {
            from.scheduler().join();
        }
        if move_to(fiber, worker, true, mask) {
            return Some(visit);
        }
        visit.stop_holding();
        None
    }

    fn stop_holding(self) {
        if let Some(from) = self.from {
            from.scheduler().leave();
        }
    }

    pub fn end(self, fiber: Current, mask: SignalSet) {
        if self.was_home {
            come_home(fiber);
            home::KEEPS_TIE.store(false, Relaxed);
        }
        match self.from {
            Some(from) if !fiber.is_bound() => _ = move_to(fiber, from, self.was_tied, mask),
            // The visit's membership becomes the fiber's, unless it has diverged from all schedulers meanwhile.
            Some(from) if fiber.worker().is_some() => {
                if !fiber.is_main() {
                    fiber.set_reasons(fiber.reasons() | Reasons::DIVERGED);
                }
                if let Some(visited) = fiber.placement_state().replace_worker(Some(from)) {
                    visited.scheduler().leave();
                }
                return;
            }
            _ => diverge(fiber),
        }
        self.stop_holding();
    }
}
