//! Finds the sites of one loaded object. Only functions that hold the right two bytes are decoded.

use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::ffi::CStr;
use core::ops::Range;

use gimli::{BaseAddresses, EhFrame, EhFrameHdr, LittleEndian, UnwindSection};
use libc::{Elf64_Phdr, PF_X, PT_GNU_EH_FRAME, PT_LOAD};
use rustix::fs::{Mode, OFlags};
use rustix::mm::{MapFlags, ProtFlags};

use super::Refusal;
use crate::arch::PAGE;
use crate::arch::site::{self, NoRoom, SYSCALL, Site};
use crate::fiber::Printable;
use crate::sys::memory;
use crate::syscalls::table;

/// A shared object as the loader reports it. It must stay loaded.
pub struct Object<'a> {
    pub path: &'a CStr,
    pub base: usize,
    pub headers: &'a [Elf64_Phdr],
}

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
        let first = object
            .headers
            .iter()
            .find(|header| header.p_type == PT_LOAD)
            .filter(|header| header.p_offset == 0)?;
        let loaded = object.memory(first);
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

impl Object<'_> {
    fn name(&self) -> String {
        Printable(self.path.to_bytes()).to_string()
    }

    pub fn memory(&self, header: &Elf64_Phdr) -> &'static [u8] {
        // SAFETY: the loader mapped this segment, and it stays mapped.
        unsafe {
            core::slice::from_raw_parts(
                (self.base + header.p_vaddr as usize) as *const u8,
                header.p_filesz as usize,
            )
        }
    }

    fn code_headers(&self) -> impl Iterator<Item = &Elf64_Phdr> {
        self.headers.iter().filter(|header| header.p_type == PT_LOAD && header.p_flags & PF_X != 0)
    }

    /// The pages that hold code.
    pub(super) fn code_pages(&self) -> impl Iterator<Item = Range<usize>> {
        let pages = |code: &[u8]| {
            code.as_ptr() as usize & !(PAGE - 1)..(code.as_ptr() as usize + code.len()).next_multiple_of(PAGE)
        };
        self.code_headers().map(move |header| pages(self.memory(header)))
    }

    /// Where each function starts, in order, and where the last ends: constants may follow in its segment.
    fn functions(&self) -> Option<Vec<usize>> {
        let index = self.memory(self.headers.iter().find(|header| header.p_type == PT_GNU_EH_FRAME)?);
        let bases = BaseAddresses::default().set_eh_frame_hdr(index.as_ptr() as u64);
        let parsed = EhFrameHdr::new(index, LittleEndian).parse(&bases, 8).ok()?;
        let table = parsed.table()?;
        let mut entries = table.iter(&bases);
        let mut starts = Vec::with_capacity(index.len() / 8);
        while let Some((start, _)) = entries.next().ok()? {
            starts.push(start.direct().ok()? as usize);
        }
        let frames_at = parsed.eh_frame_ptr().direct().ok()?;
        let mut segments =
            self.headers.iter().filter(|header| header.p_type == PT_LOAD).map(|header| self.memory(header));
        let frames = segments.find_map(|segment| {
            segment.get((frames_at as usize).checked_sub(segment.as_ptr() as usize)?..)
        })?;
        let (frames, bases) = (EhFrame::new(frames, LittleEndian), bases.clone().set_eh_frame(frames_at));
        let last =
            table.fde_for_address(&frames, &bases, *starts.last()? as u64, EhFrame::cie_from_offset).ok()?;
        starts.push(last.end_address() as usize);
        Some(starts)
    }

    /// Plans from the file where it can, since a breakpoint may hide a `syscall` in memory.
    pub fn sites(&self, outsider: Option<usize>) -> Result<Vec<Site>, Refusal> {
        const BREAKPOINT: u8 = 0xcc;
        let functions = self.functions().ok_or_else(|| Refusal::NoUnwindTable(self.name()))?;
        let file = File::of(self);
        let mut sites = Vec::new();
        for header in self.code_headers() {
            let loaded = self.memory(header);
            let in_file =
                file.as_ref().and_then(|file| file.0.get(header.p_offset as usize..)?.get(..loaded.len()));
            let (code, address) = (in_file.unwrap_or(loaded), loaded.as_ptr() as usize);
            let mut planned_to = 0;
            for found in memchr::memmem::find_iter(code, &SYSCALL) {
                let next = functions.partition_point(|&start| start <= address + found);
                let Some(start) = next
                    .checked_sub(1)
                    .and_then(|index| functions[index].checked_sub(address))
                    .filter(|_| found >= planned_to && next < functions.len())
                else {
                    continue;
                };
                planned_to = code.len().min(functions[next] - address);
                let planned = site::plan(&code[start..planned_to], address + start, outsider, |number| {
                    table::rule(number as usize).is_some()
                });
                for site in planned.map_err(|NoRoom(at)| Refusal::NoRoom(self.name(), at - self.base))? {
                    let moved = site.moved.start - address..site.moved.end - address;
                    if loaded[moved.clone()] != code[moved.clone()] || loaded[moved.start] == BREAKPOINT {
                        return Err(Refusal::Modified(self.name(), site.address - self.base));
                    }

                    sites.push(site);
                }
            }
        }
        Ok(sites)
    }
}
