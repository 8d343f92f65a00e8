//! Lets a fiber share the workers again once a passing reason for being bound has ended.

use crate::fiber::{Current, Fiber};
use crate::glibc;
use crate::scheduler::Carrier;
use crate::scheduler::placement::{self, Reasons};
use crate::sync::{Relaxed, SeqCst};
use crate::sys::clock::{self, MICROSECOND, MILLISECOND};
use crate::sys::{Errno, Sysno, syscall, user};

/// A thread that keeps taking a robust lock changes its placement no more often than this.
const BETWEEN_LOCKS: u64 = 200 * MICROSECOND;
/// Nobody waits for a child while `SIGCHLD` is ignored, so a parent also looks by itself.
const BETWEEN_LOOKS: u64 = 100 * MILLISECOND;

/// Whether it would share a worker but for its children. The main thread keeps its kernel thread in any case.
fn is_bound_for_children(fiber: &Fiber) -> bool {
    fiber.reasons() & (Reasons::HAS_CHILDREN | Reasons::MAIN | Reasons::PINNED) == Reasons::HAS_CHILDREN
}

/// Called at each call of a bound fiber's.
#[inline]
pub fn reconsider_binding(fiber: Current) {
    if fiber.reasons().contains(Reasons::ROBUST_LOCK) || is_bound_for_children(&fiber) {
        reconsider(fiber);
    }
}

#[cold]
fn reconsider(fiber: Current) {
    let has_lock = fiber.reasons().contains(Reasons::ROBUST_LOCK);
    let interval = if has_lock { BETWEEN_LOCKS } else { BETWEEN_LOOKS };
    if clock::since(fiber.carrier().reconsidered_at.load(Relaxed)) < interval
        || (has_lock && is_busy_with_lock(fiber))
    {
        return;
    }
    fiber.carrier().reconsidered_at.store(clock::ticks(), Relaxed);
    if has_lock {
        placement::unbind(fiber, Reasons::ROBUST_LOCK);
    }
    check_children(fiber);
}

/// glibc is shown the real id for the length of a call on a robust lock, and lists those that the thread holds.
fn is_busy_with_lock(fiber: Current) -> bool {
    let list = fiber.robust_list();
    user::read(glibc::id_word(fiber.thread_pointer())) != Ok(fiber.id())
        || user::read::<[usize; 3]>(list).is_ok_and(|[first, _, pending]| first != list || pending != 0)
}

/// Unbinds the fiber if it has no child left.
pub(super) fn check_children(fiber: Current) {
    let options = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT | libc::__WALL | libc::__WNOTHREAD;
    if is_bound_for_children(&fiber)
        // SAFETY: takes nothing, and writes nothing.
        && unsafe { syscall!(Sysno::waitid, libc::P_ALL, 0, 0, options, 0) } == Err(Errno::CHILD)
    {
        placement::unbind(fiber, Reasons::HAS_CHILDREN);
    }
}

/// Until this child has been waited for, no other wait can end its parent's binding. 0 if it is not known.
pub fn note_child(parent: &Carrier, pid: i32) {
    parent.last_child.store(pid, SeqCst);
}

/// Called after the fiber has waited for a child, which may be another thread's. `pid` is 0 if it is not known.
pub fn reaped(fiber: Current, pid: i32) {
    check_children(fiber);
    for carrier in Carrier::all() {
        if let Some(parent) = carrier.fiber().filter(|other| !fiber.is(other) && is_bound_for_children(other))
            && (pid == 0 || [0, pid].contains(&carrier.last_child.load(SeqCst)))
        {
            note_child(carrier, 0);
            placement::ask_to_reconsider(parent);
        }
    }
}
