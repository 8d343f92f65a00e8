//! The word that is cleared and woken when a thread ends.
//!
//! The kernel does that for a thread that ends in a real exit, and the runtime for a shared fiber.
//! glibc's joiners of such a fiber park in the futex table. Any other waiter is in the kernel.

use crate::fiber::{Current, Fiber, registry};
use crate::futex::{self, ANY_BIT};
use crate::glibc;
use crate::scheduler::{self, Worker};
use crate::sync::{AtomicBool, AtomicU32, Relaxed, SeqCst, fence};
use crate::sys::{Sysno, syscall, user};

/// While there are none, the end of a fiber needs no system call.
static KERNEL_WAITERS: AtomicU32 = AtomicU32::new(0);
static HAS_FOREIGN_WAITERS: AtomicBool = AtomicBool::new(false);

/// Sets a join apart from a private futex at the same address, as the kernel does.
#[inline]
pub fn key(word: usize) -> usize {
    word | 1
}

/// Whether a shared wait on this word is a join that belongs in the futex table.
#[inline(always)]
pub fn is_in_table(word: usize) -> bool {
    let thread = glibc::id_beside_join_word(word).and_then(registry::peek);
    thread.is_some_and(|thread| thread.clear_tid() == word && !thread.life.is_joined_in_kernel.load(Relaxed))
}

/// Runs a wait in the kernel on a shared futex, which may be some fiber's word.
pub fn waiting_in_kernel<T>(wait: impl FnOnce() -> T) -> T {
    KERNEL_WAITERS.fetch_add(1, SeqCst);
    let result = wait();
    KERNEL_WAITERS.fetch_sub(1, Relaxed);
    result
}

/// The end of such a wait is not seen if its thread is no fiber.
pub fn note_foreign_waiter() {
    HAS_FOREIGN_WAITERS.store(true, SeqCst);
}

/// Has the kernel clear the running bound fiber's word, however its kernel thread ends. The joiners
/// that are woken here wait again in the kernel.
pub(super) fn leave_to_kernel(fiber: Current) {
    fiber.life.is_joined_in_kernel.store(true, SeqCst);
    let word = fiber.clear_tid();
    // The kernel has had the main thread's word from the start.
    if word != 0 || registry::is_virtual(fiber.id()) {
        // SAFETY: the word is the one that glibc or the program gave for this thread.
        let _ = unsafe { syscall!(Sysno::set_tid_address, word) };
        scheduler::wake_all(&futex::take(key(word), usize::MAX, ANY_BIT), None);
    }
}

/// `set_tid_address(2)`.
pub(crate) fn set_word(fiber: Current, word: usize) {
    fiber.life.clear_tid.store(word, Relaxed);
    if fiber.life.is_joined_in_kernel.load(Relaxed) || fiber.is_main() {
        // SAFETY: the program asked for it. It cannot fail.
        let _ = unsafe { syscall!(Sysno::set_tid_address, word) };
    }
}

/// A fiber's word, from the moment when it is cleared until its waiter is woken.
pub(super) struct Cleared {
    word: usize,
    /// Any other word may have waiters in other processes.
    is_glibcs: bool,
}

impl Cleared {
    /// A joiner may free the fiber's stack as soon as this has run.
    #[inline]
    pub fn clear(fiber: &Fiber) -> Self {
        let word = fiber.clear_tid();
        // As in the kernel, a bad address is passed over.
        let _ = user::write_optional(word, &0u32);
        Self { word, is_glibcs: word == glibc::join_word(fiber.thread_pointer()) }
    }

    /// Wakes one waiter, as the kernel does. `here` is the worker from whose loop the call comes.
    #[inline(always)]
    pub fn wake(self, here: Option<&'static Worker>) {
        match (futex::take_one(key(self.word), ANY_BIT), here) {
            (Some(joiner), Some(worker)) => scheduler::wake_from_worker(joiner, worker),
            (Some(joiner), None) => scheduler::wake(joiner, None),
            (None, _) => {
                // Pairs with `waiting_in_kernel`: either its waiter is seen here, or the kernel sees the zero.
                fence(SeqCst);
                if !self.is_glibcs || KERNEL_WAITERS.load(Relaxed) != 0 || HAS_FOREIGN_WAITERS.load(Relaxed) {
                    // SAFETY: a wake touches no memory.
                    let _ = unsafe { syscall!(Sysno::futex, self.word, libc::FUTEX_WAKE, 1) };
                }
            }
        }
    }
}
