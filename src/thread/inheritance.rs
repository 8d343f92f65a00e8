//! A new thread inherits its creator's sandbox, ids, affinity and priority. So it runs only on workers
//! whose kernel threads have them too, or else on a kernel thread cloned from its creator's.

use crate::fiber::{Current, registry};
use crate::io::workers::{self, Size};
use crate::log;
use crate::scheduler::{Carrier, Scheduler, Worker, placement};
use crate::sync::{AtomicU32, Relaxed};
use crate::sys::clock::{self, MICROSECOND, MILLISECOND};
use crate::sys::{self, Sysno, cpus};

const MOST_SCHEDULERS: usize = 16;
/// Looking at a thread's settings takes three system calls, so threads that are made in quick succession share one look.
const LOOK_LASTS: u64 = 200 * MICROSECOND;

/// Called before the fiber makes a call that changes something that its later threads inherit.
pub fn change_inherited_state(fiber: Current, call: Sysno) {
    static LAST_RIGHTS: AtomicU32 = AtomicU32::new(0);
    let only_schedules =
        call.name().starts_with("sched_") || matches!(call, Sysno::setpriority | Sysno::ioprio_set);
    if !only_schedules {
        fiber.life.rights.store(LAST_RIGHTS.fetch_add(1, Relaxed) + 1, Relaxed);
    }
    placement::pin(fiber, call);
    placement::diverge(fiber);
}

/// If the fiber is the program's only thread, stops the workers, so that the kernel agrees.
pub fn stop_workers_if_alone(fiber: Current) {
    if registry::count() == 1 {
        placement::diverge(fiber);
        sys::await_briefly(100 * MILLISECOND, || Carrier::count() == 1 && sys::has_one_thread());
    }
}

/// A worker that has all that a new thread inherits from `parent`, unless it must have its own kernel thread.
#[inline]
pub fn worker_for_child(parent: Current) -> Option<&'static Worker> {
    if parent.has_kernel_thread()
        && clock::since(parent.life.settings_seen_at.load(Relaxed)) > LOOK_LASTS
        && parent.worker().is_some_and(|worker| was_changed_from_outside(parent, worker.scheduler()))
    {
        placement::diverge(parent);
    }
    parent.worker().or_else(|| start_scheduler(parent))
}

/// Called after a call through which the fiber may have heard from another process.
#[inline]
pub fn expect_outside_change(fiber: Current) {
    fiber.life.settings_seen_at.store(0, Relaxed);
}

/// Whether another process has given the fiber's own kernel thread settings that the scheduler's
/// lack, as `taskset -p` and `renice` do.
#[cold]
fn was_changed_from_outside(fiber: Current, scheduler: &Scheduler) -> bool {
    fiber.life.settings_seen_at.store(clock::ticks(), Relaxed);
    let Some(settings) = fiber.own_tid().map(cpus::digest_of_settings) else { return false };
    if settings == scheduler.settings.load(Relaxed) {
        return false;
    }
    // A change to every kernel thread, as by `taskset -a` or a cpuset, leaves the scheduler fit.
    let is_fit = settings == cpus::digest_of_settings(scheduler.representative());
    if is_fit {
        scheduler.settings.store(settings, Relaxed);
    }
    !is_fit
}

#[cold]
fn start_scheduler(parent: Current) -> Option<&'static Worker> {
    if !placement::is_worth_a_scheduler(parent)
        || parent.has_private_files()
        || super::fallback::has_begun()
        || workers::schedulers_in_use() >= MOST_SCHEDULERS
    {
        return None;
    }
    match workers::start(parent.carrier(), if parent.is_main() { Size::Full } else { Size::Spare }) {
        Ok(scheduler) => placement::adopt_scheduler(parent, scheduler),
        Err(error) => {
            log!(Info, "cannot start workers, so a thread gets a kernel thread: {}", sys::describe(error))
        }
    }
    parent.worker()
}
