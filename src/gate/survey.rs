//! Finds the sites of one loaded object. Only functions that hold the right two bytes are decoded.

use alloc::vec::Vec;
use core::ops::Range;

use gimli::{BaseAddresses, EhFrame, EhFrameHdr, LittleEndian, UnwindSection};
use libc::{PF_X, PT_GNU_EH_FRAME, PT_LOAD};
use rustix::fs::{Mode, OFlags};
use rustix::mm::{MapFlags, ProtFlags};

use super::{Object, Refusal};
use crate::arch::PAGE;
use crate::arch::site::{self, BREAKPOINT, Entry, Landmarks, NoRoom, SYSCALL, Site};
use crate::sys::memory;
use crate::syscalls::table;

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
struct Code<'a> {
    loaded: &'a [u8],
    /// From the file if it can be had, since a breakpoint may hide a `syscall` in memory.
    original: &'a [u8],
}

impl Code<'_> {
    fn address(&self) -> usize {
        self.loaded.as_ptr() as usize
    }

    fn is_intact(&self, addresses: &Range<usize>) -> bool {
        let offsets = addresses.start - self.address()..addresses.end - self.address();
        self.loaded[offsets.start] != BREAKPOINT && self.loaded[offsets.clone()] == self.original[offsets]
    }
}

pub struct Survey<'a> {
    pub object: &'a Object<'a>,
    file: Option<File>,
}

impl<'a> Survey<'a> {
    pub fn of(object: &'a Object) -> Self {
        Self { object, file: File::of(object) }
    }

    fn code(&self) -> impl Iterator<Item = Code<'_>> {
        self.object.segments(PT_LOAD).filter(|(header, _)| header.p_flags & PF_X != 0).map(
            |(header, loaded)| {
                let in_file = self
                    .file
                    .as_ref()
                    .and_then(|file| file.0.get(header.p_offset as usize..)?.get(..loaded.len()));
                Code { loaded, original: in_file.unwrap_or(loaded) }
            },
        )
    }

    pub(super) fn code_pages(&self) -> impl Iterator<Item = Range<usize>> {
        self.code().map(|code| {
            code.address() & !(PAGE - 1)..(code.address() + code.loaded.len()).next_multiple_of(PAGE)
        })
    }

    pub(super) fn no_room(&self, address: usize) -> Refusal {
        Refusal::NoRoom(self.object.name(), address.wrapping_sub(self.object.base))
    }

    fn modified(&self, address: usize) -> Refusal {
        Refusal::Modified(self.object.name(), address - self.object.base)
    }

    /// Where each function starts, in order, and where the last ends: constants may follow in its segment.
    fn functions(&self) -> Option<Vec<usize>> {
        let (_, index) = self.object.segments(PT_GNU_EH_FRAME).next()?;
        let bases = BaseAddresses::default().set_eh_frame_hdr(index.as_ptr() as u64);
        let parsed = EhFrameHdr::new(index, LittleEndian).parse(&bases, 8).ok()?;
        let table = parsed.table()?;
        let mut entries = table.iter(&bases);
        let mut starts = Vec::with_capacity(index.len() / 8);
        while let Some((start, _)) = entries.next().ok()? {
            starts.push(start.direct().ok()? as usize);
        }
        let frames_at = parsed.eh_frame_ptr().direct().ok()?;
        let frames = self.object.segments(PT_LOAD).find_map(|(_, segment)| {
            segment.get((frames_at as usize).checked_sub(segment.as_ptr() as usize)?..)
        })?;
        let (frames, bases) = (EhFrame::new(frames, LittleEndian), bases.clone().set_eh_frame(frames_at));
        let last =
            table.fde_for_address(&frames, &bases, *starts.last()? as u64, EhFrame::cie_from_offset).ok()?;
        starts.push(last.end_address() as usize);
        Some(starts)
    }

    pub fn sites(&self, landmarks: Landmarks) -> Result<Vec<Site>, Refusal> {
        let functions = self.functions().ok_or_else(|| Refusal::NoUnwindTable(self.object.name()))?;
        let mut sites = Vec::new();
        for code in self.code() {
            let (address, mut planned_to) = (code.address(), 0);
            for found in memchr::memmem::find_iter(code.original, &SYSCALL) {
                let next = functions.partition_point(|&start| start <= address + found);
                let Some(start) = next
                    .checked_sub(1)
                    .and_then(|index| functions[index].checked_sub(address))
                    .filter(|_| found >= planned_to && next < functions.len())
                else {
                    continue;
                };
                planned_to = code.original.len().min(functions[next] - address);
                let planned =
                    site::plan(&code.original[start..planned_to], address + start, landmarks, |number| {
                        table::has_row(number as usize)
                    });
                for site in planned.map_err(|NoRoom(at)| self.no_room(at))? {
                    if !code.is_intact(&site.moved) {
                        return Err(self.modified(site.address));
                    }
                    sites.push(site);
                }
            }
        }
        Ok(sites)
    }

    /// Plans a jump at the start of a function, with a stub at `at`.
    pub(super) fn entry(&self, function: Range<usize>, at: usize) -> Result<Entry, Refusal> {
        let planned = self.code().find_map(|code| {
            let bytes =
                code.original.get(function.start.checked_sub(code.address())?..)?.get(..function.len())?;
            Some((site::plan_entry(bytes, function.start, at)?, code))
        });
        let (entry, code) = planned.ok_or_else(|| self.no_room(function.start))?;
        if code.is_intact(&entry.moved) { Ok(entry) } else { Err(self.modified(function.start)) }
    }
}
