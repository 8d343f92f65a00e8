//! Changing the code of loaded objects, and mapping new code near them.

use core::ops::Range;

use libc::{PROT_EXEC, PROT_READ, PROT_WRITE};

use super::{Errno, Result, memory};
use crate::arch::PAGE;
use crate::arch::site::{Patch, REACH};

/// An executable segment that can be written for as long as this lasts.
pub struct Unlocked(Range<usize>);

impl Unlocked {
    /// Fails where a policy forbids changing code.
    ///
    /// # Safety
    /// `code` is a segment that is readable and executable, and stays mapped.
    pub unsafe fn new(code: &Range<usize>) -> Result<Self> {
        let pages = code.start & !(PAGE - 1)..code.end.next_multiple_of(PAGE);
        // SAFETY: it stays executable throughout.
        unsafe { memory::protect(pages.start, pages.len(), PROT_READ | PROT_WRITE | PROT_EXEC) }?;
        Ok(Self(pages))
    }

    /// Exchanges each patch with the bytes that are there, so that a second call undoes the first.
    ///
    /// # Safety
    /// No other thread can be running the code, and it stays correct.
    pub unsafe fn swap<'a>(&self, patches: impl IntoIterator<Item = &'a mut Patch>) {
        for Patch { address, bytes } in patches {
            assert!(self.0.contains(address) && *address + bytes.len() <= self.0.end);
            // SAFETY: by the caller's promise, and the bytes are in the pages.
            unsafe { core::slice::from_raw_parts_mut(*address as *mut u8, bytes.len()) }
                .swap_with_slice(bytes);
        }
    }
}

impl Drop for Unlocked {
    fn drop(&mut self) {
        // SAFETY: it had these rights before. Taking one away does not fail.
        let _ = unsafe { memory::protect(self.0.start, self.0.len(), PROT_READ | PROT_EXEC) };
    }
}

/// Maps writable memory that every instruction of `code` can reach.
pub fn map_near(code: &Range<usize>, length: usize) -> Result<Range<usize>> {
    // Libraries are near where the kernel puts any mapping. Above a program is its heap, so the rest look below.
    let distances = (20..REACH.ilog2()).map(|bits| 1 << bits);
    let below =
        distances.filter_map(|distance: usize| (code.start & !(PAGE - 1)).checked_sub(distance + length));
    for hint in [0].into_iter().chain(below) {
        let start = memory::map_at(hint, length)?;
        if start.abs_diff(code.start).max(start.abs_diff(code.end)) < REACH {
            return Ok(start..start + length);
        }
        // SAFETY: it was just made.
        unsafe { memory::unmap(start, length) }?;
    }
    Err(Errno::NOMEM)
}
