//! Plans every patch, and only then writes them.

use alloc::vec::Vec;
use core::ops::Range;

use libc::{PROT_EXEC, PROT_READ, PROT_WRITE};

use super::survey::Survey;
use super::{Detour, Host, Refusal};
use crate::arch::site::{self, Jump, Landmarks, STUB_SIZE, Site};
use crate::glibc::{self, Fact};
use crate::log;
use crate::sync::Relaxed;
use crate::sys::memory;

#[derive(Default)]
pub struct Plan {
    /// In order of address. Theirs are the first stubs.
    sites: Vec<Site>,
    stubs: Vec<u8>,
    /// Each with its address.
    jumps: Vec<(usize, Jump)>,
    code_pages: Vec<Range<usize>>,
}

fn protect(pages: &Range<usize>, protection: i32) -> Result<(), Refusal> {
    // SAFETY: code stays executable throughout, and the stubs are not yet in use.
    unsafe { memory::protect(pages.start, pages.len(), protection) }.map_err(Refusal::Forbidden)
}

impl Plan {
    pub fn new(host: &Host, gate: usize) -> Result<Self, Refusal> {
        let landmarks = Landmarks {
            raw_call: host.address_of(glibc::RAW_CALL)?,
            fatal_error: host.address_of(glibc::FATAL_ERROR).ok(),
        };
        let surveys: Vec<_> = host.objects.iter().map(Survey::of).collect();
        let mut plan = Self::default();
        for survey in &surveys {
            plan.sites.extend(survey.sites(landmarks)?);
            plan.code_pages.extend(survey.code_pages());
        }
        if !plan.sites.iter().any(|site| site.traits.contains(site::Traits::RAW)) {
            return Err(Fact::Exports(glibc::RAW_CALL).into());
        }
        plan.sites.sort_unstable_by_key(|site| site.address);
        for site in &plan.sites {
            let at = plan.next_stub()?;
            // SAFETY: the site is in a loaded object's code.
            let original =
                unsafe { core::slice::from_raw_parts(site.moved.start as *const u8, site.moved.len()) };
            plan.stubs.extend(site.stub(original, at, gate).ok_or(Refusal::OutOfReach)?);
            plan.jumps.push((site.moved.start, site::jump(site.moved.start, at).ok_or(Refusal::OutOfReach)?));
        }
        host.detours.iter().try_for_each(|detour| plan.add_detour(detour, &surveys))?;
        Ok(plan)
    }

    fn next_stub(&self) -> Result<usize, Refusal> {
        let area = site::stub_area();
        Some(area.start + self.stubs.len()).filter(|at| at + STUB_SIZE <= area.end).ok_or(Refusal::OutOfReach)
    }

    fn add_detour(&mut self, detour: &Detour, surveys: &[Survey]) -> Result<(), Refusal> {
        let found = surveys.iter().find_map(|survey| Some((survey, survey.object.symbol(detour.name)?)));
        // An older glibc lacks some of them.
        let Some((survey, function)) = found else { return Ok(()) };
        let at = self.next_stub()?;
        let entry = survey.entry(function, at)?;
        let overlaps = |site: &Site| site.moved.start < entry.moved.end && entry.moved.start < site.moved.end;
        if self.sites.iter().any(overlaps) {
            return if detour.only_reroutes { Ok(()) } else { Err(survey.no_room(entry.moved.start)) };
        }
        self.stubs.extend(entry.stub);
        let jump = site::jump(entry.moved.start, detour.hook).ok_or(Refusal::OutOfReach)?;
        self.jumps.push((entry.moved.start, jump));
        detour.original.store(at, Relaxed);
        Ok(())
    }

    /// Writes the jumps and keeps the bytes that were there, so that a second call undoes the first.
    ///
    /// # Safety
    /// The code is writable, and no other thread can be running it.
    unsafe fn swap_jumps(&mut self) {
        for (address, jump) in &mut self.jumps {
            // SAFETY: by the caller's promise.
            *jump = unsafe { (*address as *mut Jump).replace(*jump) };
        }
    }

    /// Writes the patches, if the system allows it, and takes them out again unless `commit` then
    /// succeeds. The caller is the only thread, and has every signal blocked.
    pub fn apply(mut self, commit: impl FnOnce() -> Result<(), Refusal>) -> Result<(), Refusal> {
        let area = site::stub_area();
        // SAFETY: the area is ours, still writable, and has room for the stubs.
        unsafe { (area.start as *mut u8).copy_from(self.stubs.as_ptr(), self.stubs.len()) };
        protect(&area, PROT_READ | PROT_EXEC)?;
        // Where a policy forbids changing code, this fails before anything has changed.
        let mut result =
            self.code_pages.iter().try_for_each(|pages| protect(pages, PROT_READ | PROT_WRITE | PROT_EXEC));
        if result.is_ok() {
            // SAFETY: the pages are writable, and the caller is the only thread.
            unsafe {
                self.swap_jumps();
                result = commit().inspect_err(|_| self.swap_jumps());
            }
        }
        for pages in &self.code_pages {
            // It takes a right away, and fails only where the call above was refused too.
            let _ = protect(pages, PROT_READ | PROT_EXEC);
        }
        if result.is_ok() {
            log!(Debug, "patched {} system calls", self.sites.len());
            site::publish(self.sites);
        }
        result
    }
}
