//! Plans the patches of one executable segment, and only then writes them.

use alloc::vec::Vec;
use core::ops::Range;

use super::survey::{Code, Survey};
use super::{Detour, Refusal};
use crate::arch::site::{self, Findings, Patch, Patched, REACH, STUB_SIZE, Site};
use crate::arch::{PAGE, gate};
use crate::log;
use crate::sync::Relaxed;
use crate::sys::code::{self, Unlocked};
use crate::sys::memory;

/// A mapping for stubs, which goes unless it is kept.
struct Stubs(Range<usize>);

impl Drop for Stubs {
    fn drop(&mut self) {
        // SAFETY: no patch leads here any more.
        let _ = unsafe { memory::unmap(self.0.start, self.0.len()) };
    }
}

/// The segment is writable for as long as this lasts.
pub struct Plan {
    code: Range<usize>,
    unlocked: Unlocked,
    stubs: Stubs,
    /// In order of address. Theirs are the first stubs.
    sites: Vec<Site>,
    /// Each with the index of its site.
    patches: Vec<(usize, Patch)>,
    detours: Vec<Patch>,
}

/// The plans for an object, and why some of its calls would still go unseen.
pub fn plan_object(
    survey: &Survey,
    detours: &[(&Detour, Range<usize>)],
    plans: &mut Vec<Plan>,
) -> Result<Option<Refusal>, Refusal> {
    let mut gap = None;
    for code in survey.code() {
        let Findings { sites, uncaught } = survey.findings(&code)?;
        gap = gap.or(uncaught.map(|address| Refusal::NoRoom(survey.place(address))));
        let detours: Vec<_> =
            detours.iter().filter(|(_, function)| code.addresses().contains(&function.start)).collect();
        if !sites.is_empty() || !detours.is_empty() {
            plans.push(Plan::new(survey, &code, sites, &detours)?);
        }
    }
    Ok(gap)
}

impl Plan {
    fn new(
        survey: &Survey,
        code: &Code,
        sites: Vec<Site>,
        detours: &[&(&Detour, Range<usize>)],
    ) -> Result<Self, Refusal> {
        let length = ((sites.len() + detours.len() + 1) * STUB_SIZE).next_multiple_of(PAGE);
        let stubs = Stubs(code::map_near(&code.addresses(), length).map_err(|_| Refusal::OutOfReach)?);
        // SAFETY: the mapping is new, and ours.
        let (slots, _) =
            unsafe { core::slice::from_raw_parts_mut(stubs.0.start as *mut u8, length) }.as_chunks_mut();
        let mut free = stubs.0.clone().step_by(STUB_SIZE).zip(slots);
        let mut gate = gate::entry();
        if gate.abs_diff(stubs.0.start) > REACH {
            let (at, slot) = free.next_back().ok_or(Refusal::OutOfReach)?;
            (*slot, gate) = (site::thunk(gate), at);
        }
        let mut patches = Vec::with_capacity(sites.len());
        for ((index, site), (at, slot)) in sites.iter().enumerate().zip(&mut free) {
            *slot = site.stub(code.bytes(&site.moved), at, gate).ok_or(Refusal::OutOfReach)?;
            patches
                .extend(site.patches(at).ok_or(Refusal::OutOfReach)?.into_iter().map(|patch| (index, patch)));
        }
        let mut jumps = Vec::new();
        for ((detour, function), (at, slot)) in detours.iter().zip(free) {
            let entry = survey.entry(code, function.clone(), at)?;
            let overlaps =
                |site: &Site| site.moved.start < entry.moved.end && entry.moved.start < site.moved.end;
            if !sites.iter().any(overlaps) {
                *slot = entry.stub;
                jumps.push(site::jump(entry.moved.start, detour.hook).ok_or(Refusal::OutOfReach)?);
                detour.original.store(at, Relaxed);
            } else if !detour.only_reroutes {
                return Err(Refusal::NoRoom(survey.place(function.start)));
            }
        }
        // SAFETY: the stubs are written, and the segment is a loaded object's.
        let unlocked = unsafe {
            memory::protect(stubs.0.start, length, libc::PROT_READ | libc::PROT_EXEC)
                .and_then(|()| Unlocked::new(&code.addresses()))
        };
        let unlocked = unlocked.map_err(Refusal::Forbidden)?;
        Ok(Self { code: code.addresses(), unlocked, stubs, sites, patches, detours: jumps })
    }

    pub fn sites(&self) -> &[Site] {
        &self.sites
    }

    /// Writes the patches. A second call takes them out again.
    ///
    /// # Safety
    /// No other thread can be running the code.
    pub unsafe fn toggle(&mut self) {
        // SAFETY: by the caller's promise.
        unsafe {
            self.unlocked.swap(self.patches.iter_mut().map(|(_, patch)| patch).chain(&mut self.detours))
        }
    }

    /// Keeps the patches, which have been written.
    pub fn commit(self) {
        let Self { code, stubs, sites, patches, .. } = self;
        log!(Debug, "patched {} system calls at {:#x}", sites.len(), code.start);
        site::publish(Patched {
            code,
            stubs: core::mem::ManuallyDrop::new(stubs).0.clone(),
            sites,
            originals: patches,
        });
    }
}
