//! Where the runtime's frames go.
//!
//! They go on the program's stack while it is known to have room. Near its end, and on a stack of
//! the program's own making, they go on a spare one. So the runtime never overflows a stack.

use core::ops::Range;

use corosensei::stack::StackPointer;

use super::switch::StackTop;
use crate::arch::stack;
use crate::sync::{AtomicUsize, Relaxed};
use crate::sys::memory;

/// The most stack that serving a call takes. A build with debug assertions measures every call.
const MOST_DEPTH: usize = 8 << 10;
/// The measurement looks this much further.
const MARGIN: usize = 4 << 10;
const SPARE_SIZE: usize = 32 << 10;

#[derive(Default)]
pub struct Room {
    lowest: AtomicUsize,
    length: AtomicUsize,
}

/// The base of a stack that is mapped when it is first needed, or 0.
#[derive(Default)]
pub struct SpareStack(AtomicUsize);

impl Room {
    /// Only the upper half counts, since programs put guard pages of their own at the low end.
    pub fn set(&self, stack: Range<usize>) {
        let lowest = stack.start + (stack.len() / 2).max(MOST_DEPTH + MARGIN);
        self.lowest.store(lowest, Relaxed);
        self.length.store(stack.end.saturating_sub(lowest), Relaxed);
    }

    #[inline(always)]
    pub fn is_below(&self, stack_pointer: usize) -> bool {
        stack_pointer.wrapping_sub(self.lowest.load(Relaxed)) < self.length.load(Relaxed)
    }
}

impl SpareStack {
    pub fn is_in_use(&self) -> bool {
        stack::pointer().wrapping_sub(self.0.load(Relaxed)) < SPARE_SIZE
    }

    /// With no memory for the stack, `work` runs where it is.
    ///
    /// # Safety
    /// The caller is the running fiber that this belongs to.
    #[cold]
    #[inline(never)]
    pub unsafe fn run<R>(&self, work: impl FnOnce() -> R) -> R {
        if self.0.load(Relaxed) == 0 {
            self.0.store(memory::map(SPARE_SIZE).unwrap_or(0), Relaxed);
        }
        match StackPointer::new(self.0.load(Relaxed)).filter(|_| !self.is_in_use()) {
            Some(base) => corosensei::on_stack(StackTop(base.saturating_add(SPARE_SIZE)), || measured(work)),
            None => work(),
        }
    }

    /// # Safety
    /// Its fiber will not run again.
    #[inline]
    pub unsafe fn free(&self) {
        if let base @ 1.. = self.0.load(Relaxed) {
            self.0.store(0, Relaxed);
            // SAFETY: by the caller's promise.
            let _ = unsafe { memory::unmap(base, SPARE_SIZE) };
        }
    }
}

/// Runs `work`, and with debug assertions checks its depth. The stack must have room.
#[inline(always)]
pub(super) fn measured<R>(work: impl FnOnce() -> R) -> R {
    if !cfg!(debug_assertions) {
        return work();
    }
    let beyond = (stack::pointer() - MOST_DEPTH - MARGIN) as *mut [u8; MARGIN];
    // SAFETY: the stack has room, and nothing lives this far below the stack pointer.
    unsafe { beyond.write_bytes(0, 1) };
    let result = work();
    // SAFETY: as above.
    let touched =
        (0..MARGIN).step_by(8).find(|&at| unsafe { beyond.byte_add(at).cast::<u64>().read_volatile() } != 0);
    if let Some(at) = touched {
        panic!("a call took {} bytes of stack or more, and may take {MOST_DEPTH}", MOST_DEPTH + MARGIN - at);
    }
    result
}
