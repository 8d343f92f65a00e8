//! The program's buffers for one transfer, and what is left of them after part has been moved.

use libc::iovec;

use crate::outcome::Outcome;
use crate::sys::{Errno, Result, user};

/// The kernel moves no more than this in one call.
const MOST_BYTES: usize = 0x7fff_f000;
const MOST_SEGMENTS: usize = 1024;

#[derive(Clone, Copy)]
pub enum Buffers {
    Flat { address: usize, length: usize },
    Scattered { segments: usize, count: usize },
}

fn segment(segments: usize, index: usize) -> Result<iovec> {
    user::read(segments.wrapping_add(index * size_of::<iovec>()))
}

impl Buffers {
    /// `None` if there is nothing to move, or the kernel has an error to report.
    #[inline]
    pub fn length(self) -> Option<usize> {
        let total = match self {
            Self::Flat { length, .. } => length,
            Self::Scattered { count, .. } if count > MOST_SEGMENTS => return None,
            Self::Scattered { segments, count } => (0..count)
                .try_fold(0usize, |total, index| total.checked_add(segment(segments, index).ok()?.iov_len))?,
        };
        (1..=isize::MAX as usize).contains(&total).then_some(total.min(MOST_BYTES))
    }

    /// Calls `transfer` with an array of segments, and their count, for some of what comes after `done` bytes.
    #[inline]
    pub fn after(self, done: usize, transfer: impl FnOnce(usize, usize) -> Outcome) -> Outcome {
        let (address, length) = match self {
            Self::Flat { address, length } => (address + done, length.min(MOST_BYTES) - done),
            Self::Scattered { segments, count } => {
                let (mut index, mut skip) = (0, done);
                while skip != 0
                    && index < count
                    && let length = segment(segments, index)?.iov_len
                    && length <= skip
                {
                    (index, skip) = (index + 1, skip - length);
                }
                if skip == 0 {
                    return transfer(segments + index * size_of::<iovec>(), count - index);
                }
                let split = segment(segments, index)?;
                (split.iov_base as usize + skip, split.iov_len.checked_sub(skip).ok_or(Errno::INVAL)?)
            }
        };
        let rest = iovec { iov_base: address as *mut _, iov_len: length };
        transfer(&raw const rest as usize, 1)
    }
}
