//! A loaded object, and its dynamic symbols. `dlsym` is not used: it takes locks and allocates, and
//! the gate may open inside any call of libc's.

use alloc::string::{String, ToString};
use core::ffi::CStr;
use core::ops::Range;

use libc::{Elf64_Phdr, Elf64_Sym, PT_DYNAMIC};

use crate::fiber::Printable;

const DT_HASH: usize = 4;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_GNU_HASH: usize = 0x6fff_fef5;
const DT_VERSYM: usize = 0x6fff_fff0;
const OLD_VERSION: u16 = 0x8000;

#[non_exhaustive]
pub struct Object<'a> {
    pub path: &'a CStr,
    pub base: usize,
    pub headers: &'a [Elf64_Phdr],
}

impl<'a> Object<'a> {
    /// # Safety
    /// The segments that `headers` describe are mapped from `base`, and stay so.
    pub unsafe fn new(path: &'a CStr, base: usize, headers: &'a [Elf64_Phdr]) -> Self {
        Self { path, base, headers }
    }

    pub(super) fn name(&self) -> String {
        Printable(self.path.to_bytes()).to_string()
    }

    /// The segments of one type, each with its bytes that came from the file.
    pub fn segments(&self, kind: u32) -> impl Iterator<Item = (&'a Elf64_Phdr, &'a [u8])> + use<'a> {
        let base = self.base;
        self.headers.iter().filter(move |header| header.p_type == kind).map(move |header| {
            let start = (base + header.p_vaddr as usize) as *const u8;
            // SAFETY: by the promise that `new` was given.
            (header, unsafe { core::slice::from_raw_parts(start, header.p_filesz as usize) })
        })
    }

    /// The table that an entry of the dynamic section names.
    fn table<T>(&self, tag: usize) -> Option<*const T> {
        let (words, _) = self.segments(PT_DYNAMIC).next()?.1.as_chunks();
        let mut entries = words.chunks_exact(2).map(|entry| [entry[0], entry[1]].map(usize::from_ne_bytes));
        let [_, address] = entries.find(|entry| entry[0] == tag)?;
        // The loader relocates the section only if it is writable.
        Some(if address < self.base { self.base + address } else { address } as *const T)
    }

    /// The indexes of the symbols that may have this name.
    fn candidates(&self, name: &str) -> Option<Range<usize>> {
        // SAFETY: the loader relies on the same tables being well formed.
        unsafe {
            let Some(table) = self.table::<u32>(DT_GNU_HASH) else {
                return Some(0..*self.table::<u32>(DT_HASH)?.add(1) as usize);
            };
            let [buckets, first_hashed, bloom_words] =
                table.cast::<[u32; 3]>().read().map(|word| word as usize);
            let hash =
                name.bytes().fold(5381u32, |hash, byte| hash.wrapping_mul(33).wrapping_add(byte.into()));
            let table = table.add(4 + 2 * bloom_words);
            let first = *table.add((hash as usize).checked_rem(buckets)?) as usize;
            let ends_chain = |index: &usize| *table.add(buckets + index - first_hashed) & 1 != 0;
            (first != 0).then(|| (first..).find(ends_chain).map(|last| first..last + 1))?
        }
    }

    /// The addresses of a function or variable that the object exports, in its newest version.
    pub fn symbol(&self, name: &str) -> Option<Range<usize>> {
        let (symbols, names) = (self.table::<Elf64_Sym>(DT_SYMTAB)?, self.table::<libc::c_char>(DT_STRTAB)?);
        let versions = self.table::<u16>(DT_VERSYM);
        // SAFETY: as above. A name ends in NUL, and is read no further than its first difference.
        self.candidates(name)?.find_map(|index| unsafe {
            let symbol = &*symbols.add(index);
            let found = (symbol.st_name as usize..).map(|at| *names.add(at) as u8);
            let is_wanted = name.bytes().chain([0]).zip(found).all(|(wanted, found)| wanted == found)
                && symbol.st_shndx != 0
                && versions.is_none_or(|versions| *versions.add(index) & OLD_VERSION == 0);
            let start = self.base.wrapping_add(symbol.st_value as usize);
            is_wanted.then_some(start..start.wrapping_add(symbol.st_size as usize))
        })
    }
}
