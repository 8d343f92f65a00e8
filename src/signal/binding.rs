//! Giving a fiber a kernel thread of its own, for state that only a kernel thread can have.

use crate::fiber::{Fiber, Flag, attention, registry};
use crate::log;
use crate::scheduler::carrier::SHARED_MASK;
use crate::scheduler::{self, roaming};
use crate::sync::Relaxed;
use crate::sys::clock::{Deadline, MICROSECOND};
use crate::sys::signals::{self, SignalSet};
use crate::sys::{Errno, Result, Sysno, syscall};

/// Binds the running fiber. Its signal mask follows before the next call that can block.
pub fn bind(fiber: &'static Fiber) {
    roaming::go_home(fiber);
    if fiber.is(Flag::Bound) {
        return;
    }
    scheduler::give_worker_away(fiber);
    if let Some(worker) = fiber.worker() {
        worker.scheduler().give_up(fiber.carrier());
        if fiber.clear(Flag::Tied) {
            fiber.carrier().ended_tied_run.set(true);
            worker.end_tied_run();
        }
    }
    let tid = fiber.carrier().tid();
    // `sigwait` and signalfd look only in the kernel.
    registry::set_own_tid(fiber, tid, || flush_pending(fiber, SHARED_MASK));
    fiber.set(Flag::Bound);
    fiber.demand(attention::RECORDED);
    publish_identity(fiber);
}

/// Moves the running fiber's queued signals in `set`, which its carrier blocks, to the kernel.
pub fn flush_pending(fiber: &Fiber, set: SignalSet) {
    let mut queue = fiber.pending.lock();
    while let Some(info) = queue.take(set) {
        if signals::send(fiber.carrier().tid(), &info).is_err() {
            return queue.accept(info);
        }
    }
}

/// Gives the calling kernel thread the fiber's name and list of robust locks.
pub fn publish_identity(fiber: &Fiber) {
    const ROBUST_LIST_HEAD_SIZE: usize = 24;
    // Neither call can fail with these arguments.
    let _ = fiber.name.with(rustix::thread::set_name);
    // SAFETY: the list is the one that glibc registered for this thread, or null.
    let _ = unsafe { syscall!(Sysno::set_robust_list, fiber.robust_list.get(), ROBUST_LIST_HEAD_SIZE) };
}

/// Lets a fiber share the workers again, if nothing keeps it bound.
pub(super) fn unbind(fiber: &'static Fiber) {
    let stays = [Flag::Pinned, Flag::Unhooked, Flag::Parent].into_iter().any(|flag| fiber.is(flag))
        || !registry::is_virtual(fiber.id());
    let Some(worker) = fiber.worker().filter(|_| fiber.is(Flag::Bound) && !stays) else { return };
    let carrier = fiber.carrier();
    carrier.set_mask(signals::ALL);
    // The kernel does not say which pending signals are this thread's own, so any keeps it bound.
    let may_go =
        || !fiber.is(Flag::Pinned) && signals::pending() == 0 && worker.scheduler().reinstate(carrier);
    if registry::clear_own_tid_if(fiber, may_go) {
        fiber.clear(Flag::Bound);
        // SAFETY: null is no list.
        let _ = unsafe { syscall!(Sysno::set_robust_list, 0, 24) };
    }
    fiber.demand(attention::RECORDED);
}

fn mark_pinned(fiber: &Fiber, by: Sysno) {
    if !fiber.is(Flag::Pinned) {
        fiber.pinned_by.store(by.id() as u32 + 1, Relaxed);
        fiber.set(Flag::Pinned);
        if registry::is_virtual(fiber.id()) {
            log!(Info, "thread {} bound: {}", fiber.id(), by.name());
        }
    }
}

/// Binds the running fiber for good.
pub fn pin(fiber: &'static Fiber, by: Sysno) {
    mark_pinned(fiber, by);
    bind(fiber);
}

/// Pins the thread with this id, and returns its kernel thread. `id` is returned as it is if it
/// names no fiber. Asks for a restart of the call while that thread is on its way.
pub fn pin_other(caller: &'static Fiber, id: i32, by: Sysno, also: impl FnOnce(&Fiber)) -> Result<i32> {
    if id == caller.id() {
        pin(caller, by);
    }
    let found = registry::with(id, |target| {
        mark_pinned(target, by);
        also(target);
        let tid = target.own_tid().filter(|_| target.is(Flag::Bound));
        if tid.is_none() {
            scheduler::interrupt(target, attention::BIND);
        }
        tid
    });
    found.unwrap_or(Some(id)).ok_or_else(|| {
        scheduler::park(caller, Some(Deadline::after(50 * MICROSECOND)));
        Errno::ERESTARTNOINTR
    })
}
