//! Maps addresses between a stub and the code that it stands for. Signal handlers read the map, so a
//! change replaces it as a whole.

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::Range;

use super::stub::GATE_CALL_LENGTH;
use super::{Patch, Route, STUB_SIZE, Site};
use crate::sync::{AtomicPtr, AtomicU32, GlobalLock, Rank, SeqCst};

/// One executable segment's patches.
#[derive(Clone)]
pub struct Patched {
    pub code: Range<usize>,
    /// The mapping whose first stubs are those of `sites`.
    pub stubs: Range<usize>,
    /// In order of address.
    pub sites: Vec<Site>,
    /// The bytes that were there, each with the index of its site.
    pub originals: Vec<(usize, Patch)>,
}

type Map = Vec<Arc<Patched>>;

static MAP: AtomicPtr<Map> = AtomicPtr::new(core::ptr::null_mut());
static READERS: AtomicU32 = AtomicU32::new(0);
static CHANGING: GlobalLock<{ Rank::Patches as usize }, ()> = GlobalLock::new(());

fn read<R>(look: impl FnOnce(&[Arc<Patched>]) -> R) -> R {
    READERS.fetch_add(1, SeqCst);
    // SAFETY: a map is not freed while there are readers.
    let result = look(unsafe { MAP.load(SeqCst).as_ref() }.map_or(&[], Vec::as_slice));
    READERS.fetch_sub(1, SeqCst);
    result
}

fn change<R>(edit: impl FnOnce(&mut Map) -> R) -> R {
    let _changing = CHANGING.lock();
    let mut map = read(<[_]>::to_vec);
    let result = edit(&mut map);
    let old = MAP.swap(Box::into_raw(Box::new(map)), SeqCst);
    // A reader may be a thread that a `fork` left behind, so nobody waits for one. That is rare enough to leak.
    if !old.is_null() && READERS.load(SeqCst) == 0 {
        // SAFETY: it came from a box, and later readers get the new map.
        drop(unsafe { Box::from_raw(old) });
    }
    result
}

pub fn publish(patched: Patched) {
    change(|map| map.push(Arc::new(patched)));
}

/// Forgets the code in `range`, and returns the mappings of its stubs.
pub fn forget(range: Range<usize>) -> Vec<Range<usize>> {
    change(|map| {
        map.extract_if(.., |patched| range.contains(&patched.code.start))
            .map(|gone| gone.stubs.clone())
            .collect()
    })
}

/// Takes out every trap, and the sites that fail `stays`. `write` is given a segment and its original bytes,
/// and says whether it could put them back.
pub fn withdraw(stays: impl Fn(&Site) -> bool, write: impl Fn(&Range<usize>, &mut [Patch]) -> bool) {
    let goes = |site: &Site| site.route == Route::Trap || !stays(site);
    change(|map| {
        for Patched { code, sites, originals, .. } in map.iter_mut().map(Arc::make_mut) {
            let is_trap = |site: &Site, patch: &Patch| site.has_trap() && patch.address == site.address;
            let originals = originals
                .iter()
                .filter(|(index, patch)| goes(&sites[*index]) || is_trap(&sites[*index], patch));
            if write(code, &mut originals.map(|(_, patch)| patch.clone()).collect::<Vec<_>>()) {
                for site in sites.iter_mut().filter(|site| goes(site)) {
                    site.moved.end = site.moved.start;
                }
            }
        }
    });
}

/// Calls `look` with the site whose moved instructions hold `pc`, and with the address of its stub.
fn with_site<R>(pc: usize, look: impl FnOnce(&Site, usize) -> R) -> Option<R> {
    read(|map| {
        let patched = map.iter().find(|patched| patched.code.contains(&pc))?;
        let index = patched.sites.partition_point(|site| site.moved.end <= pc);
        let site = patched.sites.get(index).filter(|site| site.moved.contains(&pc))?;
        Some(look(site, patched.stubs.start + index * STUB_SIZE))
    })
}

pub fn is_trap(pc: usize) -> bool {
    with_site(pc, |site, _| site.address == pc && site.has_trap()) == Some(true)
}

/// Where the program must continue, if `pc` is in code that has moved to a stub.
pub fn to_stub(pc: usize) -> usize {
    let place = |site: &Site, stub| {
        stub + (pc - site.moved.start) + if pc > site.address { GATE_CALL_LENGTH } else { 0 }
    };
    with_site(pc, place).unwrap_or(pc)
}

/// Where the program would be, were it not at `pc` in a stub or on its way to one.
pub fn from_stub(pc: usize) -> usize {
    let original = |patched: &Arc<Patched>| {
        if patched.code.contains(&pc) {
            let hops_here = |site: &&Site| matches!(site.route, Route::Hop { to, .. } if to == pc);
            return patched.sites.iter().find(hops_here).map(|site| site.address);
        }
        let offset = pc.checked_sub(patched.stubs.start)?;
        let site = patched.sites.get(offset / STUB_SIZE)?;
        let (offset, before) = (offset % STUB_SIZE, site.address - site.moved.start);
        Some(site.moved.start + offset.min(before).max(offset.saturating_sub(GATE_CALL_LENGTH)))
    };
    read(|map| map.iter().find_map(original)).unwrap_or(pc)
}
