//! The program's buffers for one transfer, and what is left of them after part has been moved.

use libc::iovec;

use crate::arch::PAGE;
use crate::outcome::Outcome;
use crate::sys::{Errno, Result, user};

/// The kernel moves no more than this in one call.
const MOST_BYTES: usize = i32::MAX as usize & !(PAGE - 1);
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    /// Segments with gaps between them. Only their addresses are used, so they need no memory.
    fn segments_of(lengths: &[usize]) -> Vec<iovec> {
        let segment = |(index, &iov_len)| iovec { iov_base: ((index + 1) << 32) as *mut _, iov_len };
        lengths.iter().enumerate().map(segment).collect()
    }

    fn scattered(segments: &[iovec]) -> Buffers {
        Buffers::Scattered { segments: segments.as_ptr() as usize, count: segments.len() }
    }

    fn addresses(segments: &[iovec]) -> Vec<usize> {
        segments.iter().flat_map(|one| one.iov_base as usize..one.iov_base as usize + one.iov_len).collect()
    }

    /// The segments that a transfer is given after `done` bytes.
    fn offered(buffers: Buffers, done: usize) -> Vec<iovec> {
        let mut offered = Vec::new();
        let outcome = buffers.after(done, |segments, count| {
            offered.extend((0..count).map(|index| segment(segments, index).unwrap()));
            Ok(7)
        });
        assert_eq!(outcome, Ok(7));
        offered
    }

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn every_split_continues_with_the_remaining_bytes(
            lengths in prop::collection::vec(prop_oneof![Just(0), 1..10usize], 0..10),
        ) {
            let segments = segments_of(&lengths);
            let (buffers, all) = (scattered(&segments), addresses(&segments));
            prop_assert_eq!(buffers.length(), Some(all.len()).filter(|&length| length != 0));
            for done in 0..=all.len() {
                // One transfer may be given only a part, but then the next is given all the rest.
                let mut moved = addresses(&offered(buffers, done));
                prop_assert_eq!(moved.is_empty(), done == all.len());
                moved.extend(addresses(&offered(buffers, done + moved.len())));
                prop_assert_eq!(&moved, &all[done..]);
            }
        }
    }

    #[test]
    fn a_flat_buffer_continues_where_it_stopped() {
        for done in 0..=20 {
            let rest = offered(Buffers::Flat { address: 100, length: 20 }, done);
            assert_eq!(addresses(&rest), Vec::from_iter(100 + done..120));
        }
    }

    #[test]
    fn a_long_transfer_is_cut_short_as_the_kernel_cuts_it() {
        let flat = Buffers::Flat { address: 100, length: MOST_BYTES + 1 };
        assert_eq!(flat.length(), Some(MOST_BYTES));
        assert_eq!(offered(flat, MOST_BYTES - 3)[0].iov_len, 3);
        assert_eq!(scattered(&segments_of(&[MOST_BYTES, 1])).length(), Some(MOST_BYTES));
    }

    #[test]
    fn what_the_kernel_would_refuse_has_no_length() {
        let length = |lengths: &[usize]| scattered(&segments_of(lengths)).length();
        assert_eq!(length(&[1; MOST_SEGMENTS]), Some(MOST_SEGMENTS));
        assert_eq!(length(&[1; MOST_SEGMENTS + 1]), None);
        assert_eq!(length(&[isize::MAX as usize + 1]), None);
        assert_eq!(length(&[usize::MAX, 2]), None);
        assert_eq!(Buffers::Flat { address: 100, length: usize::MAX }.length(), None);
    }
}
