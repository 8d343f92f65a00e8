//! `fork` leaves the child one thread, and a runtime that shares nothing with the parent's.

use crate::fiber::{Fiber, Flag, attention, registry, stacks};
use crate::futex;
use crate::io::{self, IoManager, lifecycle};
use crate::scheduler;
use crate::signal::{self, actions, binding};
use crate::sync::{Alone, AtomicI32, Relaxed};

use crate::sys::{self, Errno, Result, Sysno, heap, own_fd, syscall};

use crate::arch::clone::CloneArguments;

/// The process, the id and the kernel thread of the thread that forked this process.
static MAKER: [AtomicI32; 3] = [const { AtomicI32::new(0) }; 3];

/// The kernel thread of a thread in another process. Only that of the one that made this process is known.
pub fn foreign_tid(pid: i32, id: i32) -> i32 {
    match MAKER.each_ref().map(|slot| slot.load(Relaxed)) {
        [maker_pid, maker_id, tid] if (maker_pid, maker_id) == (pid, id) => tid,
        _ => id,
    }
}

/// A child belongs to the kernel thread that made it: that thread's exit sends its
/// `PR_SET_PDEATHSIG`, and its `SIGCHLD` goes there first. So the running fiber is bound.
pub fn become_parent(fiber: &'static Fiber) {
    fiber.set(Flag::Parent);
    binding::bind(fiber);
}

/// Unbinds the running fiber if it has just waited for its last child.
pub fn check_children(fiber: &'static Fiber) {
    let options = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT | libc::__WALL | libc::__WNOTHREAD;
    if fiber.is(Flag::Parent)
        // SAFETY: takes nothing, and writes nothing.
        && unsafe { syscall!(Sysno::waitid, libc::P_ALL, 0, 0, options, 0) } == Err(Errno::ECHILD)
    {
        fiber.clear(Flag::Parent);
        fiber.demand(attention::UNBIND);
    }
}

/// `call` is the system call itself, which must not start while a signal waits.
/// `in_child` resets what the layers above this one keep.
pub fn fork(
    fiber: &'static Fiber,
    arguments: &CloneArguments,
    call: impl FnOnce() -> Result<usize>,
    in_child: fn(&Alone),
) -> Result<usize> {
    become_parent(fiber);

    let maker = [sys::getpid(), fiber.id(), fiber.carrier().tid()];

    lifecycle::share_all();
    let result = {
        // What the child keeps must not be half changed. This is the order in which these locks nest.
        let _frozen = (
            IoManager::freeze(),
            registry::freeze(),
            actions::freeze(),
            stacks::freeze(),
            own_fd::freeze(),
            heap::freeze(),
        );
        call()
    };
    lifecycle::share_all();
    if result == Ok(0) {
        MAKER.iter().zip(maker).for_each(|(slot, value)| slot.store(value, Relaxed));
        // SAFETY: this is the child, and the locks are free again.
        let alone = unsafe { Alone::new() };
        become_main(&alone, fiber, arguments);
        in_child(&alone);
    } else if result.is_err_and(|error| error != Errno::ERESTARTNOINTR) {
        check_children(fiber);
    }

    result
}

fn become_main(alone: &Alone, fiber: &'static Fiber, arguments: &CloneArguments) {
    for flag in [
        Flag::Pinned,
        Flag::Diverged,
        Flag::PrivateFiles,
        Flag::Tied,
        Flag::Hog,
        Flag::Cloned,
        Flag::Unhooked,
        Flag::Parent,
        Flag::JoinedInKernel,
    ] {
        fiber.clear(flag);
    }
    fiber.set(Flag::Bound);
    fiber.gate.attention.fetch_and(attention::RECORDED, Relaxed);
    fiber.streak.set(0);
    fiber.pinned_by.store(0, Relaxed);
    fiber.robust_list.set(0);
    fiber
        .clear_tid
        .store(if arguments.has(libc::CLONE_CHILD_CLEARTID) { arguments.child_tid } else { 0 }, Relaxed);
    fiber.cpu.adopt_kernel_thread();
    fiber.install();
    registry::after_fork(alone, fiber);
    registry::take_real_id(fiber, sys::gettid());
    scheduler::after_fork(alone, fiber);
    signal::after_fork(alone, fiber);
    futex::after_fork(alone);
    io::after_fork(alone);
    binding::publish_identity(fiber);
    if arguments.has(libc::CLONE_FILES) {
        // The descriptors are still the parent's, so nothing may be cached or closed.
        fiber.set(Flag::PrivateFiles);
    } else {
        own_fd::after_fork(alone);
    }
}
