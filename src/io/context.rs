//! Each descriptor's record: the facts about it, who waits for it, and which worker polls it.

use intrusive_collections::{LinkedList, UnsafeRef};

use super::attempts::Attempts;
use super::event::{Event, FAILURE, INPUT, Watch};
use super::facts::Facts;
use super::waiter::{ByLink, NOWHERE, Waiter};
use crate::arch;
use crate::scheduler::Worker;
use crate::sync::{AtomicBool, AtomicU8, AtomicU16, AtomicU32, AtomicU64, Mutex, Relaxed, Release, SeqCst};
use crate::sys::table::{Table, Zeroable};

const DRAINED: u32 = 1;

pub(super) static CONTEXTS: Table<FdContext> = Table::empty();

#[derive(Default)]
pub(super) struct State {
    pub facts: Facts,
    /// Tells this file's events and calls from those of earlier files with the same number.
    pub generation: u32,
    /// The bits that `poller` watches for.
    pub registered: u32,
    pub poller: Option<&'static Worker>,
    /// How many waits in a row have come from other workers than that one.
    pub remote_waits: u8,
    /// Every event wakes all of these.
    pub watchers: LinkedList<ByLink>,
    /// For each `Event`, calls that use it up. An event wakes the first, which wakes the next when it leaves.
    pub exclusive: [LinkedList<ByLink>; 2],
}

/// Only a hint for corking, which two senders may mix up.
#[derive(Default)]
pub(super) struct LastSend {
    /// Its `CallSite`, or 0.
    pub site: AtomicU16,
    /// How many sends of its burst came before it.
    pub place: AtomicU8,
    /// What its fiber had used by then.
    pub cpu_time: AtomicU64,
}

#[derive(Default)]
#[repr(align(64))]
pub(super) struct FdContext {
    /// For each `Event`: twice the number of edges, plus `DRAINED` if it was found not ready since the last.
    edges: [AtomicU32; 2],
    /// Only a hint for prefetching.
    pub last_waiter: core::sync::atomic::AtomicUsize,
    pub attempts: Attempts,
    /// Held from the poll that finds a connection to the `accept` that takes it.
    pub is_accepting: AtomicBool,
    pub last_send: LastSend,
    /// How many fibers have corked data on this number. It outlasts the file.
    pub corks: AtomicU32,
    /// Held while `O_NONBLOCK` or `TCP_CORK` is set behind the program's back.
    pub flags: Mutex<()>,
    pub state: Mutex<State>,
}

// SAFETY: integers, unlocked mutexes, empty lists, `None` and `Kind::Unknown`.
unsafe impl Zeroable for FdContext {}

impl FdContext {
    #[inline]
    pub fn of(fd: i32) -> Option<&'static Self> {
        CONTEXTS.get(usize::try_from(fd).ok()?)
    }

    /// For a descriptor that is open, and so has a number worth making room for.
    #[inline]
    pub fn of_open(fd: i32) -> Option<&'static Self> {
        CONTEXTS.get_or_grow(usize::try_from(fd).ok()?)
    }

    #[inline]
    pub fn edges(&self, event: Event) -> u32 {
        self.edges[event as usize].load(SeqCst) & !DRAINED
    }

    #[inline]
    pub fn is_drained(&self) -> bool {
        self.edges[Event::Read as usize].load(SeqCst) & DRAINED != 0
    }

    /// Notes that there was nothing more to read, unless an edge has come since `edges` was read.
    #[inline]
    pub fn note_drained(&self, edges: u32) {
        let _ = self.edges[Event::Read as usize].compare_exchange(edges, edges | DRAINED, SeqCst, Relaxed);
    }

    #[inline]
    pub fn note_edge(&self, event: Event) {
        let edges = &self.edges[event as usize];
        // Only one writer counts, under the lock, and it may overwrite a racing `note_drained`.
        edges.store((edges.load(Relaxed) | DRAINED).wrapping_add(1), SeqCst);
    }

    #[inline]
    pub fn prefetch(token: u64) {
        if let Some(context) = Self::of(token as i32) {
            let start = core::ptr::from_ref(context) as usize;
            (start..start + size_of::<Self>()).step_by(arch::CACHE_LINE).for_each(arch::prefetch);
        }
    }

    #[inline]
    pub fn prefetch_waiter(token: u64) {
        if let Some(context) = Self::of(token as i32) {
            arch::prefetch(context.last_waiter.load(Relaxed));
        }
    }

    /// Whether the descriptor is known to have none of the events that are asked for.
    #[inline]
    pub fn is_quiet(watch: &Watch) -> bool {
        let is_drained =
            |context: &Self| context.is_drained() && !context.state.lock().facts.had_lasting_event;
        watch.fd < 0
            || (u32::from(watch.events as u16) & !INPUT == 0 && Self::of(watch.fd).is_some_and(is_drained))
    }

    /// Starts the record afresh for another open file. `state` is its own.
    pub fn reset(&self, state: &mut State, facts: Facts) {
        state.facts = facts;
        state.generation = state.generation.wrapping_add(1);
        (state.poller, state.registered) = (None, 0);
        self.note_edge(Event::Read);
        self.note_edge(Event::Write);
    }
}

impl State {
    pub fn token(&self, fd: i32) -> u64 {
        u64::from(self.generation) << 32 | fd as u64
    }

    pub fn has_waiters(&self) -> bool {
        !self.watchers.is_empty() || self.exclusive.iter().any(|exclusive| !exclusive.is_empty())
    }

    #[inline]
    pub fn is_polled_by(&self, worker: &Worker) -> bool {
        self.poller.is_some_and(|poller| core::ptr::eq(poller, worker))
    }

    #[inline]
    pub fn list_for(&mut self, waiter: &Waiter) -> &mut LinkedList<ByLink> {
        match waiter.exclusive {
            Some(event) => &mut self.exclusive[event as usize],
            None => &mut self.watchers,
        }
    }

    /// Takes the waiters that pass `test` out of their lists, and gives each to `taken`.
    pub fn take_waiters(&mut self, test: impl Fn(&Waiter) -> bool, mut taken: impl FnMut(UnsafeRef<Waiter>)) {
        for list in core::iter::once(&mut self.watchers).chain(&mut self.exclusive) {
            let mut cursor = list.front_mut();
            while let Some(waiter) = cursor.get() {
                if !test(waiter) {
                    cursor.move_next();
                } else if let Some(waiter) = cursor.remove() {
                    taken(waiter);
                }
            }
        }
    }

    /// Ends the waits that pass `test`, whose next try gives `EBADF`.
    pub fn dismiss(&mut self, test: impl Fn(&Waiter) -> bool) {
        self.take_waiters(test, |waiter| {
            waiter.recheck(None);
            // The last touch: its owner may now free it.
            waiter.fd.store(NOWHERE, Release);
        });
    }

    /// Wakes the waiters that have one of `bits`, to try again.
    pub fn fire(&self, bits: u32) {
        for waiter in self.watchers.iter().chain(self.exclusive.iter().flatten()) {
            if (waiter.interest | FAILURE) & bits != 0 {
                waiter.recheck(None);
            }
        }
    }
}
