//! Plans every patch, and only then writes them.

use alloc::vec::Vec;
use core::ops::Range;

use libc::{PROT_EXEC, PROT_READ, PROT_WRITE};

use super::{Host, Refusal};
use crate::arch::site::{self, STUB_SIZE, Site};
use crate::log;
use crate::sys::memory;

pub struct Plan {
    /// In order of address, as are their stubs.
    sites: Vec<Site>,
    stubs: Vec<u8>,
    jumps: Vec<[u8; 5]>,
    code_pages: Vec<Range<usize>>,
}

fn protect(pages: &Range<usize>, protection: i32) -> Result<(), Refusal> {
    // SAFETY: code stays executable throughout, and the stubs are not yet in use.
    unsafe { memory::protect(pages.start, pages.len(), protection) }.map_err(Refusal::Forbidden)
}

impl Plan {
    pub fn new(host: &Host, gate: usize) -> Result<Self, Refusal> {
        let mut sites = Vec::new();
        for object in host.objects {
            sites.extend(object.sites(host.fatal_error)?);
        }
        sites.sort_unstable_by_key(|site| site.address);
        let area = site::stub_area();
        let (mut stubs, mut jumps) =
            (Vec::with_capacity(sites.len() * STUB_SIZE), Vec::with_capacity(sites.len()));
        for site in &sites {
            let at =
                Some(area.start + stubs.len()).filter(|at| area.contains(at)).ok_or(Refusal::OutOfReach)?;
            // SAFETY: the site is in a loaded object's code.
            let original =
                unsafe { core::slice::from_raw_parts(site.moved.start as *const u8, site.moved.len()) };
            stubs.extend(site.stub(original, at, gate).ok_or(Refusal::OutOfReach)?);
            jumps.push(site.jump(at).ok_or(Refusal::OutOfReach)?);
        }
        Ok(Self {
            sites,
            stubs,
            jumps,
            code_pages: host.objects.iter().flat_map(|object| object.code_pages()).collect(),
        })
    }

    /// Writes the patches, if the system allows it and `commit` then succeeds. The caller is the only
    /// thread, and has every signal blocked.
    pub fn apply(self, commit: impl FnOnce() -> Result<(), Refusal>) -> Result<(), Refusal> {
        let area = site::stub_area();
        // SAFETY: the area is ours, still writable, and has room for the stubs.
        unsafe { (area.start as *mut u8).copy_from(self.stubs.as_ptr(), self.stubs.len()) };
        protect(&area, PROT_READ | PROT_EXEC)?;
        // Where a policy forbids changing code, this fails before anything has changed.
        let result = self
            .code_pages
            .iter()
            .try_for_each(|pages| protect(pages, PROT_READ | PROT_WRITE | PROT_EXEC))
            .and_then(|()| commit());
        if result.is_ok() {
            for (site, jump) in self.sites.iter().zip(&self.jumps) {
                // SAFETY: the pages are writable, and no other thread can be running this code.
                unsafe { (site.moved.start as *mut [u8; 5]).write_volatile(*jump) };
            }
            log!(Debug, "patched {} system calls", self.sites.len());
            site::publish(self.sites);
        }
        for pages in &self.code_pages {
            // It takes a right away, and fails only where the call above was refused too.
            let _ = protect(pages, PROT_READ | PROT_EXEC);
        }
        result
    }
}
