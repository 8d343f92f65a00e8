//! The source of bytes.

use std::cell::RefCell;
use std::collections::HashMap;
use std::os::unix::fs::FileExt;

const PAGE: u64 = 4096;

pub trait Memory {
    /// Fills all of `buffer`, or fails.
    fn read(&self, address: u64, buffer: &mut [u8]) -> Option<()>;

    /// The caller bounds `length`.
    fn bytes(&self, address: u64, length: u64) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length as usize];
        self.read(address, &mut bytes).map(|()| bytes)
    }

    /// An unsigned integer of at most eight bytes.
    fn integer(&self, base: u64, offset: u64, size: usize) -> Option<u64> {
        let mut bytes = [0; 8];
        self.read(base.checked_add(offset)?, bytes.get_mut(..size)?).map(|()| u64::from_le_bytes(bytes))
    }

    fn word(&self, base: u64, offset: u64) -> Option<u64> {
        self.integer(base, offset, 8)
    }

    fn int(&self, base: u64, offset: u64) -> Option<i32> {
        self.integer(base, offset, 4).map(|value| value as i32)
    }
}

/// Starts at address 0.
impl Memory for [u8] {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        buffer.copy_from_slice(self.get(address as usize..)?.get(..buffer.len())?);
        Some(())
    }
}

/// `/proc/PID/mem`.
impl Memory for std::fs::File {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        self.read_exact_at(buffer, address).ok()
    }
}

/// Reads each page once, and keeps it as it was then.
pub struct Pages<'a, M: ?Sized> {
    source: &'a M,
    pages: RefCell<HashMap<u64, Option<Vec<u8>>>>,
}

impl<'a, M: Memory + ?Sized> Pages<'a, M> {
    pub fn new(source: &'a M) -> Self {
        Self { source, pages: RefCell::default() }
    }

    /// Reads the pages of a range now, up to the first that is missing.
    pub fn keep(&self, address: u64, length: u64) {
        let _ = (0..length).step_by(PAGE as usize).try_for_each(|at| self.integer(address, at, 1).map(drop));
    }
}

impl<M: Memory + ?Sized> Memory for Pages<'_, M> {
    fn read(&self, mut address: u64, mut buffer: &mut [u8]) -> Option<()> {
        let mut pages = self.pages.borrow_mut();
        while !buffer.is_empty() {
            let (start, offset) = (address - address % PAGE, address % PAGE);
            let page = pages.entry(start).or_insert_with(|| self.source.bytes(start, PAGE)).as_ref()?;
            let (part, rest) = buffer.split_at_mut(buffer.len().min((PAGE - offset) as usize));
            page.read(offset, part)?;
            (address, buffer) = (start.checked_add(PAGE)?, rest);
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_give_what_their_source_gives() {
        let source: Vec<u8> = (0..3 * PAGE).map(|index| (index % 251) as u8).collect();
        let pages = Pages::new(&source[..]);
        for address in [0, 1, PAGE - 3, 2 * PAGE, 3 * PAGE - 1, 3 * PAGE, u64::MAX] {
            for length in [1, 8, PAGE, PAGE + 9] {
                assert_eq!(pages.bytes(address, length), source.bytes(address, length), "{address}+{length}");
            }
        }
    }
}
