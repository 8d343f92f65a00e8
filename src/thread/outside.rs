//! Notices scheduling settings that another process has given a thread, as `taskset -p` and `renice` do.
//! Its later threads must inherit them, and its scheduler's kernel threads lack them.

use crate::fiber::Fiber;
use crate::scheduler::Scheduler;
use crate::sync::Relaxed;
use crate::sys::clock::{self, MICROSECOND};
use crate::sys::cpus;

/// A look takes three system calls, so threads that are made in quick succession share one.
const LOOK_LASTS: u64 = 200 * MICROSECOND;

/// Called after a call through which the running fiber may have heard from another process.
#[inline]
pub fn expect_change(fiber: &Fiber) {
    fiber.settings_seen_at.store(0, Relaxed);
}

/// Only a thread with a real id can be named from outside.
#[inline]
pub(super) fn has_changed(fiber: &Fiber, scheduler: &Scheduler) -> bool {
    fiber.own_tid().is_some_and(|tid| {
        clock::since(fiber.settings_seen_at.load(Relaxed)) > LOOK_LASTS && look(fiber, tid, scheduler)
    })
}

#[cold]
fn look(fiber: &Fiber, tid: i32, scheduler: &Scheduler) -> bool {
    fiber.settings_seen_at.store(clock::ticks(), Relaxed);
    let settings = cpus::digest_of_settings(tid);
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
