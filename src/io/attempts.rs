//! Counts the retries on one descriptor that are in the kernel now, which a `close` must let finish.

use crate::sync::{Acquire, AtomicU32, Relaxed, Release};

const COUNT_BITS: u32 = 20;
const COUNT: u32 = (1 << COUNT_BITS) - 1;

/// The count, and above it a round that tells these retries from those that were written off.
#[derive(Default)]
pub(super) struct Attempts(AtomicU32);

impl Attempts {
    /// Returns the round, for `end`.
    #[inline]
    pub fn begin(&self) -> u32 {
        self.0.fetch_add(1, Relaxed) >> COUNT_BITS
    }

    #[inline]
    pub fn end(&self, round: u32) {
        let _ = self.0.fetch_update(Release, Relaxed, |word| {
            (word >> COUNT_BITS == round && word & COUNT != 0).then(|| word - 1)
        });
    }

    #[inline]
    pub fn are_under_way(&self) -> bool {
        self.0.load(Acquire) & COUNT != 0
    }

    /// Stops counting retries that may never end, so that the number's next file does not wait for them.
    pub fn write_off(&self) {
        let _ = self.0.fetch_update(Relaxed, Relaxed, |word| {
            (word & COUNT != 0).then(|| (word | COUNT).wrapping_add(1))
        });
    }
}
