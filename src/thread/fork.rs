//! `fork` leaves the child one thread, and a runtime that shares nothing with the parent's.

use super::unbinding::{check_children, note_child};
use crate::arch::clone::CloneArguments;
use crate::fiber::{Attention, Borrowers, Current, registry};
use crate::io::{self, facts};
use crate::outcome::{Error, Outcome};
use crate::scheduler::{
    self,
    placement::{self, Reasons},
};
use crate::sync::{AtomicI32, ForkChild, Frozen, Relaxed};
use crate::sys::{self, own_fd};
use crate::{futex, signal};

/// The process, the id and the kernel thread of the thread that forked this process.
static MAKER: [AtomicI32; 3] = [const { AtomicI32::new(0) }; 3];

/// The kernel thread of a thread in another process. Only that of the one that made this process is known.
pub fn foreign_tid(pid: i32, id: i32) -> i32 {
    match MAKER.each_ref().map(|slot| slot.load(Relaxed)) {
        [maker_pid, maker_id, tid] if (maker_pid, maker_id) == (pid, id) => tid,
        _ => id,
    }
}

/// `call` is the system call itself, which must not start while a signal waits.
pub fn fork(fiber: Current, arguments: &CloneArguments, call: impl FnOnce() -> Outcome) -> Outcome {
    // That kernel thread's exit sends the child's `PR_SET_PDEATHSIG`, and its `SIGCHLD` goes there first.
    placement::bind(fiber, Reasons::HAS_CHILDREN);
    let maker = [sys::getpid(), fiber.id(), fiber.carrier().tid()];
    note_child(fiber.carrier(), 0);
    facts::share_all();
    let frozen = Frozen::all();
    let result = call();
    drop(frozen);
    facts::share_all();
    match result {
        Ok(0) => {
            for (slot, value) in MAKER.iter().zip(maker) {
                slot.store(value, Relaxed);
            }
            // SAFETY: this is the child, and the locks are free again.
            become_main(&unsafe { ForkChild::new() }, fiber, arguments);
        }
        Ok(pid) => note_child(fiber.carrier(), pid as i32),
        Err(Error(_)) => check_children(fiber),
        _ => {}
    }
    result
}

fn become_main(child: &ForkChild, fiber: Current, arguments: &CloneArguments) {
    let (life, shares_files) = (&fiber.life, arguments.has(libc::CLONE_FILES));
    life.clear_tid
        .store(if arguments.has(libc::CLONE_CHILD_CLEARTID) { arguments.child_tid } else { 0 }, Relaxed);
    life.is_joined_in_kernel.store(false, Relaxed);
    // The descriptors are then still the parent's, so nothing may be cached or closed.
    life.has_private_files.store(shares_files, Relaxed);
    fiber.withdraw(!Attention::RECORDED);
    fiber.cpu.adopt_kernel_thread();
    fiber.set_borrowers(Borrowers::empty());
    fiber.set_robust_list(0);
    registry::after_fork(child, *fiber);
    scheduler::after_fork(child, fiber);
    scheduler::net::cover();
    signal::after_fork(child);
    futex::after_fork(child);
    io::after_fork(child);
    fiber.give_identity_to_carrier();
    if !shares_files {
        own_fd::after_fork(child);
    }
}
