//! The pool that stands in for glibc's `mmap` and `munmap` of thread stacks.
//!
//! Stacks of one shape are cut from slabs. A free stack is *warm*, with its pages still there, or
//! *cold*. A slab is unmapped only as a whole, so threads that end in any order cannot split the
//! address space into more mappings than `vm.max_map_count` allows.
//!
//! A guard is a mapping of its own, as glibc's is, while the process has room for that. Only the
//! stacks beyond, which kernel threads could not have had, get guard regions.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::vec::Vec;

use rustix::process::{Resource, getrlimit};

use crate::sync::{AtomicUsize, GlobalLock, Rank, Relaxed};
use crate::sys::{Errno, Result, memory, own_fd};

const MOST_WARM: usize = 1024;
/// What `trim` keeps when the process is only idle.
pub const WARM_WHEN_IDLE: usize = 32;
/// Every system has room for this many guards, so `vm.max_map_count` need not be read.
const FEW_STACKS: usize = 1024;
const LARGEST_SLAB: usize = 1 << 30;

/// The guard is the low end of `size`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Shape {
    pub size: usize,
    pub guard: usize,
}

/// The masks have a bit for each stack.
struct Slab {
    shape: Shape,
    count: usize,
    cold: u64,
    guarded: u64,
    /// glibc changed the guard, so it must be made again.
    altered: u64,
}

#[derive(Default)]
struct Class {
    warm: Vec<usize>,
    slabs_with_cold: BTreeSet<usize>,
    mapped: usize,
}

struct Pool {
    slabs: BTreeMap<usize, Slab>,
    classes: BTreeMap<Shape, Class>,
    warm: usize,
    /// The fewest warm stacks that there have been since `trim_unused`.
    least_warm: usize,
    mapped: usize,
    /// How many stacks can have guards that are mappings, once that has been asked.
    room_for_guards: Option<usize>,
    /// Under `mlockall` a stack takes all its memory while it is mapped, so none is mapped ahead or kept.
    is_locked: bool,
}

static POOL: GlobalLock<{ Rank::Stacks as usize }, Pool> = GlobalLock::new(Pool::EMPTY);
/// The bytes at the top of a stack that hold glibc's descriptor, which it expects to find zeroed.
static DESCRIPTOR_SPAN: AtomicUsize = AtomicUsize::new(0);

fn all_of(count: usize) -> u64 {
    u64::MAX >> (u64::BITS as usize - count)
}

impl Pool {
    const EMPTY: Self = Self {
        slabs: BTreeMap::new(),
        classes: BTreeMap::new(),
        warm: 0,
        least_warm: 0,
        mapped: 0,
        room_for_guards: None,
        is_locked: false,
    };

    /// The slab that holds `address`, with the slab's base and the stack's index.
    fn find(&mut self, address: usize) -> Option<(usize, usize, &mut Slab)> {
        let (&base, slab) = self.slabs.range_mut(..=address).next_back()?;
        let index = (address - base) / slab.shape.size;
        (index < slab.count).then_some((base, index, slab))
    }

    /// Whether there are more stacks than kernel threads could have had, with a sixteenth left for all else.
    fn is_beyond_native(&mut self) -> bool {
        let ask = || {
            let limit =
                own_fd::read_text("/proc/sys/vm/max_map_count").and_then(|text| text.trim().parse().ok());
            limit.unwrap_or(usize::from(u16::MAX)) / 32 * 15
        };
        self.mapped > FEW_STACKS && self.mapped > *self.room_for_guards.get_or_insert_with(ask)
    }

    fn map_slab(&mut self, shape: Shape) -> Result<usize> {
        // Under a limit, address space taken ahead of need would be missed by the program.
        let mapped = self.classes.get(&shape).map_or(0, |class| class.mapped);
        let wanted = (mapped / 8).min(LARGEST_SLAB / shape.size).clamp(1, u64::BITS as usize);
        let count = if wanted > 1 && !self.is_locked && getrlimit(Resource::As).current.is_none() {
            wanted
        } else {
            1
        };
        let map = |count| memory::map(count * shape.size).map(|base| (base, count));
        let (base, count) = map(count).or_else(|_| {
            self.trim(0);
            map(1)
        })?;
        self.slabs.insert(base, Slab { shape, count, cold: all_of(count), guarded: 0, altered: 0 });
        let class = self.classes.entry(shape).or_default();
        class.mapped += count;
        self.mapped += count;
        class.slabs_with_cold.insert(base);
        Ok(base)
    }

    fn take_cold(&mut self, shape: Shape) -> Result<usize> {
        let open = self.classes.get(&shape).and_then(|class| class.slabs_with_cold.first().copied());
        let base = open.map_or_else(|| self.map_slab(shape), Ok)?;
        let wants_region = self.is_beyond_native();
        let slab = self.slabs.get_mut(&base).ok_or(Errno::NOMEM)?;
        let index = slab.cold.ilog2() as usize;
        let stack = base + index * shape.size;
        slab.cold &= !(1 << index);
        if let (0, Some(class)) = (slab.cold, self.classes.get_mut(&shape)) {
            class.slabs_with_cold.remove(&base);
        }
        if shape.guard != 0 && slab.guarded & 1 << index == 0 {
            // SAFETY: the stack is free.
            let guarded = unsafe {
                let has_region = wants_region && memory::guard_region(stack, shape.guard).is_ok();
                if has_region { Ok(()) } else { memory::guard(stack, shape.guard) }
            };
            if let Err(error) = guarded {
                self.cool(stack);
                return Err(error);
            }
            slab.guarded |= 1 << index;
        }
        Ok(stack)
    }

    /// Gives a free stack's pages back, and its slab if that is all free.
    fn cool(&mut self, stack: usize) {
        let Some((base, index, slab)) = self.find(stack) else { return };
        let (shape, count, bit) = (slab.shape, slab.count, 1 << index);
        slab.cold |= bit;
        // SAFETY: every range here holds only free stacks.
        let is_unmapped = unsafe {
            let is_unmapped = slab.cold == all_of(count) && memory::unmap(base, count * shape.size).is_ok();
            if !is_unmapped && slab.altered & bit != 0 {
                let _ = memory::protect(stack, shape.size, libc::PROT_READ | libc::PROT_WRITE);
                let _ = memory::advise(stack, shape.size, memory::MADV_GUARD_REMOVE);
                (slab.altered, slab.guarded) = (slab.altered & !bit, slab.guarded & !bit);
            }
            // Locked memory cannot be given back.
            if !is_unmapped && memory::advise(stack, shape.size, libc::MADV_DONTNEED).is_err() {
                clear_descriptor(stack + shape.size);
            }
            is_unmapped
        };
        let class = self.classes.entry(shape).or_default();
        if !is_unmapped {
            class.slabs_with_cold.insert(base);
            return;
        }
        class.slabs_with_cold.remove(&base);
        class.mapped -= count;
        self.mapped -= count;
        if class.mapped == 0 {
            self.classes.remove(&shape);
        }
        self.slabs.remove(&base);
    }

    fn trim(&mut self, keep: usize) {
        // What is kept should hold on to as few slabs, and their page tables, as it can.
        if self.warm > keep {
            for class in self.classes.values_mut() {
                class.warm.sort_unstable();
            }
        }
        while self.warm > keep
            && let Some(stack) = self.classes.values_mut().find_map(|class| class.warm.pop())
        {
            self.warm -= 1;
            self.cool(stack);
        }
        self.least_warm = self.least_warm.min(self.warm);
    }

    /// Makes each stack a slab of its own, and unmaps those that are free.
    fn split_slabs(&mut self) {
        self.trim(0);
        for class in self.classes.values_mut() {
            class.slabs_with_cold.clear();
        }
        for (base, slab) in core::mem::take(&mut self.slabs) {
            for index in 0..slab.count {
                let [cold, guarded, altered] =
                    [slab.cold, slab.guarded, slab.altered].map(|mask| mask >> index & 1);
                let stack = base + index * slab.shape.size;
                self.slabs.insert(stack, Slab { shape: slab.shape, count: 1, cold: 0, guarded, altered });
                if cold != 0 {
                    self.cool(stack);
                }
            }
        }
    }

    /// Turns guards that are mappings into guard regions. False if the kernel has none.
    fn merge_guards(&self) -> bool {
        let mut guards = self.slabs.iter().flat_map(|(&base, slab)| {
            let plain = (0..slab.count).filter(|index| (slab.guarded & !slab.altered) >> index & 1 != 0);
            plain.map(move |index| (base + index * slab.shape.size, slab.shape.guard))
        });
        // SAFETY: the range faults throughout.
        guards.all(|(guard, size)| unsafe {
            memory::guard_region(guard, size).is_ok()
                && memory::protect(guard, size, libc::PROT_READ | libc::PROT_WRITE).is_ok()
        })
    }
}

/// # Safety
/// `top` is the top of a free stack.
unsafe fn clear_descriptor(top: usize) {
    let span = DESCRIPTOR_SPAN.load(Relaxed);
    // SAFETY: by the caller's promise; glibc makes no stack smaller than the span.
    unsafe { ((top - span) as *mut u8).write_bytes(0, span) }
}

/// Notes how far below the top of its stack glibc put a thread's descriptor.
pub fn note_descriptor_span(span: usize) {
    if span > DESCRIPTOR_SPAN.load(Relaxed) {
        DESCRIPTOR_SPAN.fetch_max(span, Relaxed);
    }
}

/// Returns the base of a writable stack whose guard is in place.
pub fn take(shape: Shape) -> Result<usize> {
    let mut pool = POOL.lock();
    let Some(stack) = pool.classes.get_mut(&shape).and_then(|class| class.warm.pop()) else {
        return pool.take_cold(shape);
    };
    pool.warm -= 1;
    pool.least_warm = pool.least_warm.min(pool.warm);
    drop(pool);
    // SAFETY: it was free, and is now ours.
    unsafe { clear_descriptor(stack + shape.size) };
    Ok(stack)
}

/// Takes a stack back, and keeps its pages only if somebody `will_trim`. False if the range is not one of the pool's.
///
/// # Safety
/// Nothing uses the range any more.
pub unsafe fn give_back(stack: usize, size: usize, will_trim: bool) -> bool {
    let mut pool = POOL.lock();
    let Some((base, index, slab)) = pool.find(stack) else { return false };
    let (shape, is_altered) = (slab.shape, slab.altered & 1 << index != 0);
    if (stack, size) != (base + index * shape.size, shape.size) {
        return false;
    }
    if is_altered || !will_trim || pool.is_locked || pool.warm >= MOST_WARM {
        pool.cool(stack);
    } else {
        pool.warm += 1;
        pool.classes.entry(shape).or_default().warm.push(stack);
    }
    true
}

/// The base of the pool's stack that holds `address`.
pub fn base_of(address: usize) -> Option<usize> {
    POOL.lock().find(address).map(|(base, index, slab)| base + index * slab.shape.size)
}

/// Notes that glibc is changing the protection of the stack at `address`. False if it is not the pool's.
pub fn note_altered(address: usize) -> bool {
    POOL.lock().find(address).map(|(_, index, slab)| slab.altered |= 1 << index).is_some()
}

/// Gives back all but `keep` warm stacks. False if there were no more than that.
pub fn trim(keep: usize) -> bool {
    let mut pool = POOL.lock();
    let had_more = pool.warm > keep;
    pool.trim(keep);
    had_more
}

/// Gives back the warm stacks that nobody has needed since the last call. False if there were none.
pub fn trim_unused() -> bool {
    let mut pool = POOL.lock();
    let (warm, keep) = (pool.warm, (pool.warm - pool.least_warm).max(WARM_WHEN_IDLE));
    pool.trim(keep);
    pool.least_warm = pool.warm;
    warm > keep
}

/// Gives up memory and mappings that kernel threads would not have had. False if there are none.
pub fn make_room() -> bool {
    let mut pool = POOL.lock();
    let had_warm = pool.warm > 0;
    pool.trim(0);
    // That is done once: from then on every guard is a region.
    let can_merge = pool.is_beyond_native() && pool.room_for_guards.replace(0) != Some(0);
    (can_merge && pool.merge_guards()) || had_warm
}

/// Called before `mlockall`, and after `munlockall`. Returns the old setting.
pub fn set_locked(is_locked: bool) -> bool {
    let mut pool = POOL.lock();
    if is_locked {
        pool.split_slabs();
    }
    core::mem::replace(&mut pool.is_locked, is_locked)
}

#[cfg(test)]
mod tests;
