//! An array that grows without moving, and is read without a lock.

use core::marker::PhantomData;

use super::memory;
use crate::sync::{AcqRel, Acquire, AtomicUsize, ForkChild, Relaxed};

/// A type for which all zeros is a value.
///
/// # Safety
/// That must be so.
pub unsafe trait Zeroable: 'static {}

/// Segment `k` holds `FIRST_SEGMENT << k` entries, and is mapped when first needed.
pub const FIRST_SEGMENT: usize = 256;
pub const SEGMENTS: usize = 24;

#[repr(C)]
pub struct Table<T> {
    segments: [AtomicUsize; SEGMENTS],
    entries: PhantomData<T>,
}

impl<T: Zeroable + Sync> Table<T> {
    pub const fn empty() -> Self {
        Self { segments: [const { AtomicUsize::new(0) }; SEGMENTS], entries: PhantomData }
    }

    #[inline]
    fn locate(index: usize) -> (usize, usize) {
        let segment = (index / FIRST_SEGMENT + 1).ilog2() as usize;
        (segment, index + FIRST_SEGMENT - (FIRST_SEGMENT << segment))
    }

    #[inline]
    pub fn get(&self, index: usize) -> Option<&'static T> {
        let (segment, offset) = Self::locate(index);
        let base = self.segments.get(segment)?.load(Acquire);
        // SAFETY: a segment is never unmapped while it is in the table, and starts as zeros.
        (base != 0).then(|| unsafe { &*(base as *const T).add(offset) })
    }

    /// `None` if there is no memory for it.
    #[inline]
    pub fn get_or_grow(&self, index: usize) -> Option<&'static T> {
        self.get(index).or_else(|| self.grow(index))
    }

    #[cold]
    fn grow(&self, index: usize) -> Option<&'static T> {
        let (segment, _) = Self::locate(index);
        let slot = self.segments.get(segment)?;
        let length = (FIRST_SEGMENT << segment) * size_of::<T>();
        let base = memory::map(length).ok()?;
        if slot.compare_exchange(0, base, AcqRel, Acquire).is_err() {
            // SAFETY: another thread's segment won, so ours was never seen.
            let _ = unsafe { memory::unmap(base, length) };
        }
        self.get(index)
    }

    /// The entries from `first` to `last` that exist, with their indexes.
    pub fn range(&self, first: usize, last: usize) -> impl Iterator<Item = (usize, &'static T)> {
        (0..SEGMENTS)
            .filter(|&segment| self.segments[segment].load(Acquire) != 0)
            .flat_map(move |segment| {
                let start = (FIRST_SEGMENT << segment) - FIRST_SEGMENT;
                start.max(first)..=(start + (FIRST_SEGMENT << segment) - 1).min(last)
            })
            .filter_map(|index| Some((index, self.get(index)?)))
    }

    pub fn clear(&self, _: &ForkChild) {
        for (segment, slot) in self.segments.iter().enumerate() {
            if let base @ 1.. = slot.swap(0, Relaxed) {
                // SAFETY: the threads that held entries are gone.
                let _ = unsafe { memory::unmap(base, (FIRST_SEGMENT << segment) * size_of::<T>()) };
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    // SAFETY: an integer.
    unsafe impl Zeroable for AtomicUsize {}

    #[test]
    fn entries_are_distinct_and_keep_their_values_as_it_grows() {
        let table = Table::<AtomicUsize>::empty();
        assert!(table.get(0).is_none());
        (0..5000).for_each(|index| table.get_or_grow(index).unwrap().store(index, Relaxed));
        let values: Vec<_> = table.range(3, 4999).map(|(_, entry)| entry.load(Relaxed)).collect();
        assert_eq!(values, (3..5000).collect::<Vec<_>>());
    }
}
