//! Finds the sites of one loaded object. Only functions that hold the right two bytes are decoded.

use alloc::vec::Vec;
use core::ops::Range;

use libc::{PF_R, PF_X, PT_LOAD};
use rustix::fs::{Mode, OFlags};
use rustix::mm::{MapFlags, ProtFlags};

use super::unwind::UnwindTable;
use super::{Object, Refusal};
use crate::arch::PAGE;
use crate::arch::site::{self, BREAKPOINT, Entry, Extent, Findings, Maker, SYSCALL, Traits};
use crate::sys::memory;
use crate::syscalls::table;

/// How far past its unwind data a function may run on, or have padding.
const OVERRUN: usize = 128;

/// The object's file, mapped.
struct File(&'static [u8]);

impl File {
    /// `None` if it is gone or has been replaced, as by `chroot` or an upgrade.
    fn of(object: &Object) -> Option<Self> {
        let file = rustix::fs::open(object.path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty()).ok()?;
        let size = rustix::fs::fstat(&file).ok()?.st_size as usize;
        // SAFETY: a new read-only mapping, which lasts until `drop`.
        let mapped = Self(unsafe {
            let address =
                rustix::mm::mmap(core::ptr::null_mut(), size, ProtFlags::READ, MapFlags::PRIVATE, file, 0)
                    .ok()?;
            core::slice::from_raw_parts(address.cast(), size)
        });
        // The first page has the headers and the build id.
        let (_, loaded) = object.segments(PT_LOAD).next().filter(|(header, _)| header.p_offset == 0)?;
        let start = &loaded[..loaded.len().min(PAGE)];
        mapped.0.starts_with(start).then_some(mapped)
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: our own mapping, and nothing borrows from it any more.
        let _ = unsafe { memory::unmap(self.0.as_ptr() as usize, self.0.len()) };
    }
}

/// An executable segment.
pub struct Code<'a> {
    loaded: &'a [u8],
    /// glibc's is from the file if that can be had, since a breakpoint may hide a `syscall` in memory.
    original: &'a [u8],
    is_readable: bool,
}

impl Code<'_> {
    pub fn addresses(&self) -> Range<usize> {
        let Range { start, end } = self.loaded.as_ptr_range();
        start as usize..end as usize
    }

    pub(super) fn bytes(&self, addresses: &Range<usize>) -> &[u8] {
        &self.original[addresses.start - self.addresses().start..][..addresses.len()]
    }

    fn is_intact(&self, addresses: &Range<usize>) -> bool {
        let loaded = &self.loaded[addresses.start - self.addresses().start..][..addresses.len()];
        loaded[0] != BREAKPOINT && loaded == self.bytes(addresses)
    }
}

pub struct Survey<'a> {
    pub object: &'a Object<'a>,
    maker: Maker,
    file: Option<File>,
}

impl<'a> Survey<'a> {
    pub fn of(object: &'a Object, maker: Maker) -> Self {
        Self { object, maker, file: matches!(maker, Maker::Glibc(..)).then(|| File::of(object)).flatten() }
    }

    pub fn code(&self) -> impl Iterator<Item = Code<'_>> {
        let executable = self.object.segments(PT_LOAD).filter(|(header, _)| header.p_flags & PF_X != 0);
        executable.map(|(header, loaded)| {
            let in_file = self
                .file
                .as_ref()
                .and_then(|file| file.0.get(header.p_offset as usize..)?.get(..loaded.len()));
            // Patching would take the right to write away from a segment that has it.
            Code { loaded, original: in_file.unwrap_or(loaded), is_readable: header.p_flags == PF_R | PF_X }
        })
    }

    pub(super) fn place(&self, address: usize) -> super::Place {
        super::Place(self.object.name(), address.wrapping_sub(self.object.base))
    }

    pub fn findings(&self, code: &Code) -> Result<Findings, Refusal> {
        let start = code.addresses().start;
        if !code.is_readable {
            return Ok(Findings { sites: Vec::new(), uncaught: Some(start) });
        }
        let (table, mut findings) = (UnwindTable::of(self.object), Findings::default());
        let is_loader = matches!(self.maker, Maker::Glibc(_, traits) if traits.contains(Traits::LOADER));
        let done_with = if is_loader { self.object.start_up_code() } else { 0..0 };
        let found = memchr::memmem::find_iter(code.original, &SYSCALL);
        let mut candidates = found.filter(|offset| !done_with.contains(&(start + offset))).peekable();
        let function_before = |offset: usize| {
            let function =
                table.as_ref()?.function_before(start + offset).filter(|one| one.addresses.start >= start)?;
            (start + offset < function.addresses.end + OVERRUN / 2).then_some(function)
        };
        let mut in_function = Vec::new();
        while let Some(first) = candidates.next() {
            let Some(function) = function_before(first) else {
                if findings.uncaught.is_none() && site::resembles_call(code.original, first) {
                    findings.uncaught = Some(start + first);
                }
                continue;
            };
            let (from, length) = (function.addresses.start - start, function.addresses.len());
            let is_same = |&next: &usize| {
                next < from + length
                    || (next < from + length + OVERRUN / 2
                        && function_before(next).is_some_and(|other| other == function))
            };
            in_function.clear();
            let others = core::iter::from_fn(|| candidates.next_if(is_same));
            in_function.extend([first].into_iter().chain(others).map(|offset| offset - from));
            let bytes = &code.original[from..code.original.len().min(from + length + OVERRUN)];
            let (address, has_landing_pads) = (start + from, function.has_landing_pads);
            let extent = Extent { code: bytes, address, length: length.min(bytes.len()), has_landing_pads };
            site::plan(
                extent,
                &in_function,
                self.maker,
                |number| table::has_row(number as usize),
                &mut findings,
            );
        }
        match findings.sites.iter().find(|site| !code.is_intact(&site.moved)) {
            Some(site) => Err(Refusal::Modified(self.place(site.address))),
            None => Ok(findings),
        }
    }

    /// Plans a jump at the start of a function, with a stub at `at`.
    pub(super) fn entry(&self, code: &Code, function: Range<usize>, at: usize) -> Result<Entry, Refusal> {
        match site::plan_entry(code.bytes(&function), function.start, at) {
            Some(entry) if code.is_intact(&entry.moved) => Ok(entry),
            Some(_) => Err(Refusal::Modified(self.place(function.start))),
            None => Err(Refusal::NoRoom(self.place(function.start))),
        }
    }
}
