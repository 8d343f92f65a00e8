//! Where the runtime's frames go.
//!
//! They go on the program's stack while it is known to have room. Near its end, and on a stack of
//! the program's own making, they go on a spare one. So the runtime never overflows a stack.

use core::ops::Range;

use corosensei::stack::StackPointer;

use super::switch::StackTop;
use super::{Current, Fiber};
use crate::arch::stack;
use crate::sync::{AtomicUsize, Relaxed};
use crate::sys::memory;

/// The most stack that serving a call takes. A build with debug assertions measures every call.
const MOST_DEPTH: usize = 8 << 10;
/// The measurement looks this much further.
const MARGIN: usize = 4 << 10;
const SPARE_SIZE: usize = 32 << 10;

/// The stack pointers below which there is room.
pub struct Room {
    lowest: AtomicUsize,
    length: AtomicUsize,
}

/// The base of a stack that is mapped when it is first needed, or 0.
pub struct SpareStack(AtomicUsize);

impl Room {
    /// Only the upper half counts, since programs put guard pages of their own at the low end.
    #[inline]
    pub fn set(&self, stack: Range<usize>) {
        let lowest = stack.start + (stack.len() / 2).max(MOST_DEPTH + MARGIN);
        self.lowest.store(lowest, Relaxed);
        self.length.store(stack.end.saturating_sub(lowest), Relaxed);
    }
}

impl SpareStack {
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

impl Fiber {
    /// # Safety
    /// The range is the fiber's stack, without its guard.
    #[inline]
    pub(crate) unsafe fn set_stack(&self, stack: Range<usize>) {
        self.room.set(stack);
    }

    #[inline(always)]
    pub fn has_room_below(&self, stack_pointer: usize) -> bool {
        stack_pointer.wrapping_sub(self.room.lowest.load(Relaxed)) < self.room.length.load(Relaxed)
    }
}

impl Current {
    /// Runs runtime code on a stack that has room for it.
    #[inline(always)]
    pub(crate) fn with_room<R>(self, work: impl FnOnce() -> R) -> R {
        if self.has_room_below(stack::pointer()) { measured(work) } else { self.on_spare_stack(work) }
    }

    pub fn is_on_spare_stack(self) -> bool {
        stack::pointer().wrapping_sub(self.spare_stack.0.load(Relaxed)) < SPARE_SIZE
    }

    /// With no memory for the stack, `work` runs where it is.
    #[cold]
    #[inline(never)]
    fn on_spare_stack<R>(self, work: impl FnOnce() -> R) -> R {
        let base = &self.spare_stack.0;
        if base.load(Relaxed) == 0 {
            base.store(memory::map(SPARE_SIZE).unwrap_or(0), Relaxed);
        }
        match StackPointer::new(base.load(Relaxed)).filter(|_| !self.is_on_spare_stack()) {
            Some(base) => corosensei::on_stack(StackTop(base.saturating_add(SPARE_SIZE)), || measured(work)),
            None => work(),
        }
    }
}

/// Runs `work`, and with debug assertions checks its depth. The stack must have room.
#[inline(always)]
fn measured<R>(work: impl FnOnce() -> R) -> R {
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
