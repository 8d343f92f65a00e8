//! Where fibers live, and how they are found by id.
//!
//! A virtual id is a generation and a slot. It lies in [2^22, 2^28): above every real thread id, and
//! small enough for a CPU clock id. A thread that starts on its own kernel thread keeps the real id.

use alloc::collections::{BTreeMap, VecDeque};
use alloc::vec::Vec;

use super::Fiber;
use crate::sync::{AtomicUsize, ForkChild, GlobalLock, Rank, Relaxed, Release, SeqCst};
use crate::sys::memory;
use crate::sys::table::Table;

const SLOT_BITS: u32 = 22;
pub const MOST_SLOTS: usize = 1 << SLOT_BITS;
const LAST_GENERATION: u8 = 63;
const GROUP: usize = u64::BITS as usize;
/// After its last generation a slot waits behind this many others, so that an id is reused no sooner
/// than a real one would be.
const QUARANTINED_SLOTS: usize = 512;

pub static FIBERS: Table<Fiber> = Table::empty();
/// One more than the highest slot that was ever used.
pub static SLOTS_IN_USE: AtomicUsize = AtomicUsize::new(0);
static LIVE: AtomicUsize = AtomicUsize::new(0);
static REGISTRY: GlobalLock<{ Rank::Fibers as usize }, Registry> = GlobalLock::new(Registry {
    groups: Vec::new(),
    with_room: Vec::new(),
    quarantine: VecDeque::new(),
    last_emptied: None,
    by_real_id: BTreeMap::new(),
});

struct Group {
    taken: u64,
    generations: [u8; GROUP],
}

struct Registry {
    groups: Vec<Group>,
    with_room: Vec<usize>,
    quarantine: VecDeque<usize>,
    last_emptied: Option<usize>,
    by_real_id: BTreeMap<i32, &'static Fiber>,
}

impl Registry {
    fn free(&mut self, slot: usize) {
        let index = slot / GROUP;
        let group = &mut self.groups[index];
        if group.taken == !0 {
            self.with_room.push(index);
        }
        group.taken &= !(1 << (slot % GROUP));
        // The group that emptied last keeps its memory, as it is likely to be used next.
        if group.taken == 0
            && let Some(earlier) = self.last_emptied.replace(index)
            && earlier != index
            && self.groups[earlier].taken == 0
            && let Some(first) = FIBERS.get(earlier * GROUP)
        {
            // SAFETY: the group is whole pages, and zeros are a free fiber. A late waker sees an atomic store.
            let _ = unsafe {
                memory::advise(&raw const *first as usize, GROUP * size_of::<Fiber>(), libc::MADV_DONTNEED)
            };
        }
    }

    fn live_from(&self, first: usize) -> impl Iterator<Item = &'static Fiber> {
        let slots = self.groups.iter().enumerate().skip(first / GROUP).filter(|(_, group)| group.taken != 0);
        slots
            .flat_map(move |(index, _)| first.max(index * GROUP)..(index + 1) * GROUP)
            .filter_map(|slot| FIBERS.get(slot).filter(|fiber| fiber.id() != 0))
    }
}

#[inline]
pub fn is_virtual(id: i32) -> bool {
    (1 << SLOT_BITS..1 << 28).contains(&id)
}

/// How many threads the program has.
pub fn count() -> usize {
    LIVE.load(SeqCst)
}

/// Makes a fiber with a virtual id. Nobody can find it until `prepare` has run.
#[inline]
pub fn create(prepare: impl FnOnce(&'static Fiber)) -> Option<&'static Fiber> {
    let registry = &mut *REGISTRY.lock();
    if registry.with_room.is_empty() {
        let first = registry.groups.len() * GROUP;
        FIBERS.get_or_grow(first).filter(|_| first < MOST_SLOTS)?;
        registry.groups.try_reserve(1).ok()?;
        registry.with_room.push(registry.groups.len());
        registry.groups.push(Group { taken: 0, generations: [0; GROUP] });
        SLOTS_IN_USE.store(first + GROUP, Relaxed);
    }
    let index = *registry.with_room.last()?;
    let group = &mut registry.groups[index];
    let offset = group.taken.trailing_ones() as usize;
    let slot = index * GROUP + offset;
    let fiber = FIBERS.get(slot)?;
    group.taken |= 1 << offset;
    if group.taken == !0 {
        registry.with_room.pop();
    }
    let generation = &mut group.generations[offset];
    *generation = *generation % LAST_GENERATION + 1;
    fiber.reset();
    fiber.identity.slot.store(slot as u32, Relaxed);
    prepare(fiber);
    fiber.identity.id.store(i32::from(*generation) << SLOT_BITS | slot as i32, Relaxed);
    LIVE.store(LIVE.load(Relaxed) + 1, Relaxed);
    Some(fiber)
}

/// Ends a fiber, and returns how many are left.
///
/// # Safety
/// It will not run again, the caller has left its stacks, and no `Current` of it is used afterwards.
pub unsafe fn release(fiber: &'static Fiber) -> usize {
    // SAFETY: by the caller's promise.
    unsafe { fiber.spare_stack.free() };
    let mut registry = REGISTRY.lock();
    // The id of a thread that was killed may be another's by now.
    if let Some(tid) = fiber.own_tid()
        && registry.by_real_id.get(&tid).is_some_and(|&owner| core::ptr::eq(owner, fiber))
    {
        registry.by_real_id.remove(&tid);
    }
    fiber.identity.id.store(0, Release);
    if fiber.pending.set() != 0 {
        fiber.pending.lock().discard(!0);
    }
    // SAFETY: its carrier has done with it, and any other user holds the lock.
    unsafe { fiber.usage.free_ledger() };
    let slot = slot(fiber);
    if registry.groups[slot / GROUP].generations[slot % GROUP] < LAST_GENERATION {
        registry.free(slot);
    } else {
        registry.quarantine.push_back(slot);
        if registry.quarantine.len() > QUARANTINED_SLOTS
            && let Some(oldest) = registry.quarantine.pop_front()
        {
            registry.free(oldest);
        }
    }
    let left = LIVE.load(Relaxed) - 1;
    LIVE.store(left, Relaxed);
    left
}

/// Records that the fiber has a kernel thread of its own. `then` runs before any sender of signals
/// can see the change.
pub(crate) fn set_own_tid(fiber: &'static Fiber, tid: i32, then: impl FnOnce()) {
    let mut registry = REGISTRY.lock();
    registry.by_real_id.remove(&fiber.identity.own_tid.swap(tid, SeqCst));
    registry.by_real_id.insert(tid, fiber);
    then();
}

/// Records that it no longer has, if `may_go`, during which nobody can send it a signal.
pub(crate) fn clear_own_tid_if(fiber: &Fiber, may_go: impl FnOnce() -> bool) -> bool {
    let mut registry = REGISTRY.lock();
    may_go() && registry.by_real_id.remove(&fiber.identity.own_tid.swap(0, SeqCst)).is_some()
}

/// Makes a kernel thread's id the fiber's only one.
pub(crate) fn take_real_id(fiber: &'static Fiber, tid: i32) {
    set_own_tid(fiber, tid, || fiber.identity.id.store(tid, SeqCst));
}

/// The fiber with a virtual id. It may end, and its memory be reused, at any time.
#[inline]
pub fn peek(id: i32) -> Option<&'static Fiber> {
    FIBERS.get(id as usize % MOST_SLOTS).filter(|fiber| is_virtual(id) && fiber.id() == id)
}

/// Calls `visit` on the fiber with a virtual or real id, which cannot end meanwhile.
pub fn with<R>(id: i32, visit: impl FnOnce(&'static Fiber) -> R) -> Option<R> {
    let registry = REGISTRY.lock();
    peek(id).or_else(|| registry.by_real_id.get(&id).copied()).map(visit)
}

/// Calls `visit` with all fibers, none of which can end meanwhile.
pub fn with_all<R>(visit: impl FnOnce(&mut dyn Iterator<Item = &'static Fiber>) -> R) -> R {
    with_all_from(0, visit)
}

/// As `with_all`, in the order of their slots, from the slot `first` on.
pub fn with_all_from<R>(
    first: usize,
    visit: impl FnOnce(&mut dyn Iterator<Item = &'static Fiber>) -> R,
) -> R {
    visit(&mut REGISTRY.lock().live_from(first))
}

#[inline]
pub fn slot(fiber: &Fiber) -> usize {
    fiber.identity.slot.load(Relaxed) as usize
}

/// Whether any fiber that has a kernel thread of its own passes `test`.
pub fn any_with_own_tid(test: impl Fn(&Fiber) -> bool) -> bool {
    REGISTRY.lock().by_real_id.values().any(|fiber| test(fiber))
}

/// Forgets every fiber but `survivor`.
pub fn after_fork(child: &ForkChild, survivor: &'static Fiber) {
    survivor.pending.after_fork(child);
    let registry = &mut *REGISTRY.lock();
    // SAFETY: the caller is the only thread. The child starts with nothing used.
    unsafe { survivor.usage.free_ledger() };
    survivor.usage.reset();
    let slot = slot(survivor);
    for (index, group) in registry.groups.iter_mut().enumerate().filter(|(_, group)| group.taken != 0) {
        let members = (index * GROUP..(index + 1) * GROUP).filter(|&other| other != slot);
        for fiber in members.filter_map(|other| FIBERS.get(other)).filter(|fiber| fiber.id() != 0) {
            fiber.identity.id.store(0, Relaxed);
            fiber.pending.after_fork(child);
            // SAFETY: its thread does not exist in this process.
            unsafe {
                fiber.spare_stack.free();
                fiber.usage.free_ledger();
            }
        }
        group.taken = 0;
    }
    registry.groups[slot / GROUP].taken = 1 << (slot % GROUP);
    registry.with_room = (0..registry.groups.len()).rev().collect();
    registry.quarantine.clear();
    registry.by_real_id.clear();
    LIVE.store(1, Relaxed);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_finds_its_fiber_and_is_not_reused_soon() {
        let mut seen = std::collections::HashSet::new();
        for _ in 0..30_000 {
            let fiber = create(|_| ()).unwrap();
            let id = fiber.id();
            assert!(is_virtual(id) && seen.insert(id));
            assert_eq!(with(id, |found| core::ptr::eq(found, fiber)), Some(true));
            // SAFETY: it never ran.
            unsafe { release(fiber) };
            assert!(with(id, |_| ()).is_none());
        }
    }
}
