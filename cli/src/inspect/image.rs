//! An ELF object as the loader left it in memory, which is right even after its file has been replaced.

use std::ops::Range;

use object::LittleEndian as LE;
use object::elf::{FileHeader64, PT_GNU_EH_FRAME, PT_LOAD, PT_NOTE, ProgramHeader64};
use object::read::elf::{FileHeader, NoteIterator, ProgramHeader};

use crate::memory::Memory;

const HEADERS_SIZE: u64 = 4096;
const LARGEST_NOTES: u64 = 64 << 10;

pub struct Image {
    /// What the loader added to the addresses in the file.
    pub bias: u64,
    headers: Vec<ProgramHeader64<LE>>,
}

impl Image {
    pub fn at(memory: &(impl Memory + ?Sized), start: u64) -> Option<Self> {
        let page = memory.bytes(start, HEADERS_SIZE)?;
        let headers =
            FileHeader64::<LE>::parse(&page[..]).ok()?.program_headers(LE, &page[..]).ok()?.to_vec();
        let first = headers.iter().find(|header| header.p_type(LE) == PT_LOAD)?;
        Some(Self { bias: start.wrapping_sub(first.p_vaddr(LE).wrapping_sub(first.p_offset(LE))), headers })
    }

    fn range(&self, header: &ProgramHeader64<LE>) -> Range<u64> {
        let start = self.bias.wrapping_add(header.p_vaddr(LE));
        start..start.saturating_add(header.p_memsz(LE))
    }

    /// The loaded segment that holds `address`.
    pub fn segment(&self, address: u64) -> Option<Range<u64>> {
        let loaded = self.headers.iter().filter(|header| header.p_type(LE) == PT_LOAD);
        loaded.map(|header| self.range(header)).find(|range| range.contains(&address))
    }

    pub fn unwind_index(&self) -> Option<Range<u64>> {
        self.headers
            .iter()
            .find(|header| header.p_type(LE) == PT_GNU_EH_FRAME)
            .map(|header| self.range(header))
    }

    /// The address of the contents of the first note with this name.
    pub fn note(&self, memory: &(impl Memory + ?Sized), name: &[u8]) -> Option<u64> {
        self.headers.iter().filter(|header| header.p_type(LE) == PT_NOTE).find_map(|header| {
            let start = self.range(header).start;
            let bytes = memory.bytes(start, header.p_memsz(LE).min(LARGEST_NOTES))?;
            let mut notes = NoteIterator::<FileHeader64<LE>>::new(LE, header.p_align(LE), &bytes).ok()?;
            let note = std::iter::from_fn(|| notes.next().ok()?).find(|note| note.name() == name)?;
            start.checked_add(note.desc().as_ptr().addr().checked_sub(bytes.as_ptr().addr())? as u64)
        })
    }
}
