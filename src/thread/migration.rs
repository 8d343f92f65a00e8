//! Moving the running fiber to a worker of its choice.

use super::rseq;
use crate::fiber::{Fiber, Flag};
use crate::scheduler::{self, Worker, roaming};

/// The caller makes sure that the worker has the fiber's rights. False if the fiber must stay bound.
pub fn move_to(fiber: &'static Fiber, worker: &'static Worker, is_tied: bool) -> bool {
    let is_bound = fiber.is(Flag::Bound);
    let may_leave = || {
        let is_held = fiber.is(Flag::Pinned) || fiber.is(Flag::Unhooked);
        !is_held && roaming::is_main(fiber) && rseq::unregister(fiber)
    };
    if is_bound && !may_leave() {
        return false;
    }
    worker.scheduler().join();
    let left = fiber.worker();
    fiber.set_worker(Some(worker));
    // Whoever queues a tied fiber leaves it with the worker that it names.
    fiber.set(Flag::Tied);
    if is_bound {
        roaming::leave(fiber)
    } else {
        scheduler::requeue(fiber)
    }
    left.inspect(|left| left.scheduler().leave());
    if !is_tied {
        fiber.clear(Flag::Tied);
        scheduler::requeue(fiber);
    }
    true
}

/// A stay on one worker, after which the fiber goes back to where it was.
pub struct Visit {
    from: Option<&'static Worker>,
    was_tied: bool,
    was_home: bool,
}

impl Visit {
    /// Ties the running fiber to `worker`. `None` if it must stay bound.
    pub fn begin(fiber: &'static Fiber, worker: &'static Worker) -> Option<Self> {
        let visit =
            Self { from: fiber.worker(), was_tied: fiber.is(Flag::Tied), was_home: fiber.is(Flag::Bound) };
        // Keeps the old scheduler running meanwhile.
        visit.from.inspect(|from| from.scheduler().join());
        if move_to(fiber, worker, true) {
            return Some(visit);
        }
        visit.from.inspect(|from| from.scheduler().leave());
        None
    }

    pub fn end(self, fiber: &'static Fiber) {
        if self.was_home {
            roaming::go_home(fiber);
            fiber.clear(Flag::Tied);
        }
        match self.from {
            // One that has diverged meanwhile belongs to no scheduler.
            Some(from) if fiber.is(Flag::Bound) && fiber.worker().is_some() => {
                fiber.leave_scheduler();
                fiber.set_worker(Some(from));
            }
            Some(from) => {
                move_to(fiber, from, self.was_tied);
                from.scheduler().leave();
            }
            None => fiber.leave_scheduler(),
        }
    }
}
