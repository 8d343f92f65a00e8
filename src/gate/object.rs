//! A loaded object, and its dynamic symbols. `dlsym` is not used: it takes locks and allocates, and
//! the gate may open inside any call of libc's.

use alloc::string::{String, ToString};
use core::ffi::CStr;
use core::mem::offset_of;
use core::ops::Range;

use libc::{Elf64_Ehdr, Elf64_Phdr, Elf64_Sym, PF_W, PT_DYNAMIC, PT_GNU_RELRO, PT_LOAD};

use crate::arch::PAGE;
use crate::fiber::Printable;
use crate::sys::memory;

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

    /// The object whose file is mapped from its start at `start`, if its headers are in the first page.
    ///
    /// # Safety
    /// The loader has mapped it whole, and it stays so.
    pub(super) unsafe fn at(start: usize) -> Option<Self> {
        // SAFETY: by the caller's promise, and both reads stay in the first page.
        unsafe {
            let elf = &*(start as *const Elf64_Ehdr);
            let (offset, count) = (elf.e_phoff as usize, usize::from(elf.e_phnum));
            let fits = offset.is_multiple_of(align_of::<Elf64_Phdr>())
                && offset.saturating_add(count * size_of::<Elf64_Phdr>()) <= PAGE;
            let headers =
                fits.then(|| core::slice::from_raw_parts((start + offset) as *const Elf64_Phdr, count))?;
            let first = headers.iter().find(|header| header.p_type == PT_LOAD)?;
            Some(Self::new(
                c"a new library",
                start.wrapping_sub(first.p_vaddr as usize & !(PAGE - 1)),
                headers,
            ))
        }
    }

    pub(super) fn name(&self) -> String {
        Printable(if self.path.is_empty() { b"the program" } else { self.path.to_bytes() }).to_string()
    }

    /// The code that runs only when the process starts. The loader's has a system call and no unwind data.
    pub fn start_up_code(&self) -> Range<usize> {
        const LENGTH: usize = 64;
        let header = self.segments(PT_LOAD).next().filter(|(header, _)| header.p_offset == 0);
        let field = header.and_then(|(_, bytes)| bytes.get(offset_of!(Elf64_Ehdr, e_entry)..)?.first_chunk());
        let entry = field.map_or(0, |&bytes| self.base.wrapping_add(usize::from_ne_bytes(bytes)));
        entry..entry.saturating_add(LENGTH)
    }

    /// The loaded segment that holds `address`.
    pub fn segment_holding(&self, address: usize) -> Option<Range<usize>> {
        let loaded = self.headers.iter().filter(|header| header.p_type == PT_LOAD);
        loaded.map(|header| self.addresses(header)).find(|segment| segment.contains(&address))
    }

    fn addresses(&self, header: &Elf64_Phdr) -> Range<usize> {
        let start = self.base.wrapping_add(header.p_vaddr as usize);
        start..start + header.p_memsz as usize
    }

    /// What the loader makes read-only once it has relocated it.
    pub(super) fn constants(&self) -> Range<usize> {
        self.segments(PT_GNU_RELRO).next().map_or(0..0, |(header, _)| self.addresses(header))
    }

    /// Go's runtime makes its system calls on small stacks, and relies on the kernel thread that it is on.
    /// Its linker always puts a header among the variables, however the file was built or stripped.
    pub(super) fn holds_go(&self) -> bool {
        const BUILD_INFO: &[u8] = b"\xff Go buildinf:\x08";
        const ALIGNMENT: usize = 16;
        self.segments(PT_LOAD).filter(|(header, _)| header.p_flags & PF_W != 0).any(|(_, bytes)| {
            let start = bytes.as_ptr().addr();
            let first = start.max(self.constants().end).next_multiple_of(ALIGNMENT) - start;
            let (blocks, _) = bytes.get(first..).unwrap_or_default().as_chunks::<ALIGNMENT>();
            // The program may have protected some of its variables.
            let pages = blocks.chunk_by(|_, next| !next.as_ptr().addr().is_multiple_of(PAGE));
            pages
                .filter(|page| memory::is_readable(page.as_ptr().addr()))
                .flatten()
                .any(|block| block.starts_with(BUILD_INFO))
        })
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
