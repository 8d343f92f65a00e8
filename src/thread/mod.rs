//! The life of a thread: how glibc's `clone` becomes a fiber, how it ends, and what `fork` leaves.

mod exit;
mod fork;
pub mod join;
mod migration;
pub mod outside;
pub mod rseq;
mod spawn;

pub use exit::{ENDINGS, exit, set_exit_observer};
pub use fork::{become_parent, check_children, foreign_tid, fork};
pub use migration::{Visit, move_to};
pub use spawn::{Birth, Placement, spawn};

use crate::fiber::{Fiber, Flag, registry};
use crate::io::{IoManager, Size};
use crate::log;
use crate::scheduler::{Carrier, Worker, roaming};
use crate::signal::binding;
use crate::sync::Relaxed;
use crate::sys::clock::MILLISECOND;
use crate::sys::{self, Sysno};

/// A thread that has diverged gets workers of its own only once it has shown that it makes many threads.
const THREADS_WORTH_WORKERS: u32 = 8;
const MOST_SCHEDULERS: usize = 16;

/// Pins the running fiber, which is about to change something that new threads inherit. Those must
/// not run on the old workers, so it leaves their scheduler.
pub fn diverge(fiber: &'static Fiber, by: Sysno) {
    static LAST_RIGHTS: crate::sync::StaticU32 = crate::sync::StaticU32::new(0);
    let only_places = by.name().starts_with("sched_") || matches!(by, Sysno::setpriority | Sysno::ioprio_set);
    if !only_places {
        fiber.rights.store(LAST_RIGHTS.fetch_add(1, Relaxed) + 1, Relaxed);
    }
    binding::pin(fiber, by);
    fiber.clear(Flag::Diverged);
    fiber.leave_scheduler();
    // A filter that it is about to install may kill it.
    join::leave_to_kernel(fiber);
    fiber.streak.set(0);
}

/// If the running fiber is the program's only thread, stops the workers, so that the kernel agrees.
pub fn shed_workers(fiber: &'static Fiber) {
    if registry::count() == 1 {
        binding::bind(fiber);
        fiber.leave_scheduler();
        sys::await_briefly(100 * MILLISECOND, || Carrier::count() == 1 && sys::has_one_thread());
    }
}

/// A worker that has all that a new thread inherits from `parent`, unless it must have its own kernel thread.
#[inline]
pub fn worker_for_child(parent: &'static Fiber) -> Option<&'static Worker> {
    if parent.is(Flag::Diverged) && parent.is(Flag::Bound) {
        parent.clear(Flag::Diverged);
        parent.leave_scheduler();
    }
    if parent.worker().is_some_and(|worker| outside::has_changed(parent, worker.scheduler())) {
        roaming::go_home(parent);
        parent.leave_scheduler();
    }
    parent.worker().or_else(|| start_scheduler(parent))
}

#[cold]
fn start_scheduler(parent: &'static Fiber) -> Option<&'static Worker> {
    parent.streak.set(parent.streak.get().saturating_add(1));
    let is_worth_it = roaming::is_main(parent) || parent.streak.get() > THREADS_WORTH_WORKERS;
    if !is_worth_it || parent.is(Flag::PrivateFiles) || IoManager::count() >= MOST_SCHEDULERS {
        return None;
    }
    let started =
        IoManager::start(parent.carrier(), if roaming::is_main(parent) { Size::Full } else { Size::Spare });
    let manager = started
        .inspect_err(|error| log!(Info, "cannot start workers, so a thread gets a kernel thread: {error}"))
        .ok()?;
    parent.set_worker(manager.scheduler().workers().first());
    parent.worker()
}

/// Lets the main thread leave for the workers, if it keeps dealing with fibers.
#[inline]
pub fn consider_roaming(fiber: &'static Fiber) {
    if roaming::is_worth_leaving(fiber) {
        if rseq::unregister(fiber) { roaming::leave(fiber) } else { binding::pin(fiber, Sysno::rseq) }
    }
}
