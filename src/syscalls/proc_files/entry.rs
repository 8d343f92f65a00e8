//! The entries that `getdents64` and `getdents` give.

use alloc::format;
use alloc::vec::Vec;
use core::ffi::CStr;

const LENGTH_AT: usize = 16;
pub const SHORTEST_ENTRY: usize = 24;

/// An entry starts with its inode, the next position and its length. The two calls differ in the rest.
#[derive(Clone, Copy)]
pub enum Layout {
    TypeThenName,
    NameThenType,
}

pub struct Entry<'a> {
    pub length: usize,
    pub name: &'a [u8],
    pub is_directory: bool,
}

impl Layout {
    /// Where an entry of this length has its name and its type.
    fn offsets(self, length: usize) -> (usize, usize) {
        match self {
            Self::TypeThenName => (LENGTH_AT + 3, LENGTH_AT + 2),
            Self::NameThenType => (LENGTH_AT + 2, length.saturating_sub(1)),
        }
    }

    pub fn first(self, entries: &[u8]) -> Option<Entry<'_>> {
        let length = usize::from(u16::from_ne_bytes(*entries.get(LENGTH_AT..)?.first_chunk()?));
        let (name, kind) = self.offsets(length);
        let name = CStr::from_bytes_until_nul(entries.get(name..length)?).ok()?.to_bytes();
        Some(Entry { length, name, is_directory: entries[kind] == libc::DT_DIR })
    }

    pub fn thread(self, id: i32, next: usize) -> Vec<u8> {
        let name = format!("{id}");
        let length = (LENGTH_AT + 4 + name.len()).next_multiple_of(size_of::<u64>());
        let (name_at, kind_at) = self.offsets(length);
        let mut entry =
            [&(id as u64).to_ne_bytes()[..], &(next as u64).to_ne_bytes(), &(length as u16).to_ne_bytes()]
                .concat();
        entry.resize(length, 0);
        entry[name_at..][..name.len()].copy_from_slice(name.as_bytes());
        entry[kind_at] = libc::DT_DIR;
        entry
    }
}

#[cfg(test)]
mod tests {
    use super::super::number;
    use super::*;

    #[test]
    fn an_entry_reads_back_in_either_layout() {
        for layout in [Layout::TypeThenName, Layout::NameThenType] {
            for (id, length) in [(1, 24), (9999, 24), (10_000, 32), (268_435_455, 32)] {
                let bytes = layout.thread(id, 3);
                let entry = layout.first(&bytes).unwrap();
                assert_eq!((number(entry.name), entry.length, entry.is_directory), (Some(id), length, true));
                assert!(layout.first(&bytes[..length - 1]).is_none());
            }
        }
    }
}
