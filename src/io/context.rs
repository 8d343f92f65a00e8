//! What the runtime knows about each descriptor, and who waits for it.

use intrusive_collections::LinkedList;
use libc::{
    POLLERR, POLLHUP, POLLIN, POLLOUT, POLLPRI, POLLRDBAND, POLLRDHUP, POLLRDNORM, POLLWRBAND, POLLWRNORM,
};

use super::Kind;
use super::attempts::Attempts;
use super::event_loop::EventLoop;
use super::waiter::{ByLink, RECHECK, Waiter};
use crate::arch;
use crate::scheduler::Worker;
use crate::sync::{Acquire, AtomicBool, AtomicU32, Mutex, Relaxed, SeqCst, StaticU32};
use crate::sys::table::{Table, Zeroable};
use crate::sys::{Errno, Result};

/// `poll` and `epoll` agree on these bits.
pub(super) const INPUT: u32 = (POLLIN | POLLRDNORM | POLLRDBAND | POLLPRI | POLLRDHUP) as u32;
pub(super) const OUTPUT: u32 = (POLLOUT | POLLWRNORM | POLLWRBAND) as u32;
pub(super) const FAILURE: u32 = (POLLERR | POLLHUP) as u32;
/// After one of these, a descriptor can be ready with no new edge.
const LASTING: u32 = FAILURE | (POLLRDHUP | POLLPRI) as u32;

const DRAINED: u32 = 1;
/// How many waits from other workers it takes for a descriptor to move to one of them.
const MOVE_AFTER: u8 = 16;

pub(super) static CONTEXTS: Table<FdContext> = Table::empty();
/// Advances whenever another process may have come to share every open file.
pub(super) static SHARING_EPOCH: StaticU32 = StaticU32::new(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    Read,
    Write,
}

impl Event {
    pub(super) fn interest(self) -> u32 {
        match self {
            Self::Read => POLLIN as u32,
            Self::Write => POLLOUT as u32,
        }
    }
}

/// Flags and timeouts belong to the open file, so they are cached only while nothing else can reach it.
#[derive(Clone, Copy)]
pub(super) struct Facts {
    pub kind: Kind,
    pub knows_flags: bool,
    pub is_nonblocking: bool,
    pub is_listener: bool,
    pub refuses_nowait: bool,
    /// `O_NONBLOCK` may not be set even for a moment.
    pub keeps_flags: bool,
    /// A hidden duplicate, which lasts as long as its waiters.
    pub is_orphan: bool,
    /// It is being closed, or must stay out of our pollers. Calls on it are left to the kernel.
    pub is_unwatchable: bool,
    pub had_lasting_event: bool,
    /// A try took the error that the kernel would have kept for the next call.
    pub owes_reset: bool,
    /// The sharing epoch in which we saw the file being made, or 0 once it has been duplicated.
    pub private_in: u32,
    /// The fiber that a `ThreadName` stands for.
    pub thread: i32,
    /// For each `Event`: 0 if not known, and `u64::MAX` for none.
    pub timeouts: [u64; 2],
}

impl Default for Facts {
    fn default() -> Self {
        Self::UNKNOWN
    }
}

impl Facts {
    pub const UNKNOWN: Self = Self {
        kind: Kind::Unknown,
        knows_flags: false,
        is_nonblocking: false,
        is_listener: false,
        refuses_nowait: false,
        keeps_flags: false,
        is_orphan: false,
        is_unwatchable: false,
        had_lasting_event: false,
        owes_reset: false,
        private_in: 0,
        thread: 0,
        timeouts: [0; 2],
    };

    #[inline]
    pub fn is_private(&self) -> bool {
        self.private_in == SHARING_EPOCH.load(Acquire)
    }
}

#[derive(Default)]
pub(super) struct State {
    pub facts: Facts,
    /// Tells this file's events and calls from those of earlier files with the same number.
    pub generation: u32,
    /// The bits that `poller` watches for.
    pub registered: u32,
    pub poller: Option<&'static Worker>,
    strangers: u8,
    /// Every event wakes all of these.
    pub watchers: LinkedList<ByLink>,
    /// For each `Event`, calls that use it up. An event wakes the first, which wakes the next when it leaves.
    pub takers: [LinkedList<ByLink>; 2],
}

#[derive(Default)]
#[repr(align(64))]
pub struct FdContext {
    /// For each `Event`: twice the number of edges, plus `DRAINED` if it was found not ready since the last.
    edges: [AtomicU32; 2],
    /// Only a hint for prefetching.
    pub(super) last_waiter: core::sync::atomic::AtomicUsize,
    pub(super) attempts: Attempts,
    /// Held from the poll that finds a connection to the `accept` that takes it.
    pub(super) is_accepting: AtomicBool,
    /// Held while `O_NONBLOCK` is set behind the program's back.
    pub(super) flags: Mutex<()>,
    pub(super) state: Mutex<State>,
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
    pub(super) fn of_open(fd: i32) -> Option<&'static Self> {
        CONTEXTS.get_or_grow(usize::try_from(fd).ok()?)
    }

    #[inline]
    pub(super) fn edges(&self, event: Event) -> u32 {
        self.edges[event as usize].load(SeqCst) & !DRAINED
    }

    #[inline]
    pub(super) fn is_drained(&self) -> bool {
        self.edges[Event::Read as usize].load(SeqCst) & DRAINED != 0
    }

    /// Notes that there was nothing more to read, unless an edge has come since `edges` was read.
    #[inline]
    pub(super) fn note_drained(&self, edges: u32) {
        let _ = self.edges[Event::Read as usize].compare_exchange(edges, edges | DRAINED, SeqCst, Relaxed);
    }

    #[inline]
    pub(super) fn note_edge(&self, event: Event) {
        let edges = &self.edges[event as usize];
        // Only one writer counts, under the lock, and it may overwrite a racing `note_drained`.
        edges.store((edges.load(Relaxed) | DRAINED).wrapping_add(1), SeqCst);
    }

    #[inline]
    pub(super) fn prefetch(token: u64) {
        if let Some(context) = Self::of(token as i32) {
            let start = core::ptr::from_ref(context) as usize;
            (start..start + size_of::<Self>()).step_by(arch::CACHE_LINE).for_each(arch::prefetch);
        }
    }

    #[inline]
    pub(super) fn prefetch_waiter(token: u64) {
        Self::of(token as i32).inspect(|context| arch::prefetch(context.last_waiter.load(Relaxed)));
    }

    /// Passes on what a poller reported. `is_complete` if it has reported all that was ready.
    #[inline]
    pub(super) fn dispatch(token: u64, events: u32, is_complete: bool, worker: &'static Worker) {
        let Some(context) = Self::of(token as i32) else { return };
        let mut state = context.state.lock();
        if state.generation != (token >> 32) as u32 {
            return;
        }
        state.facts.had_lasting_event |= events & LASTING != 0;
        let is_home = state.poller.is_some_and(|poller| core::ptr::eq(poller, worker));
        let doubt = if is_home && !state.facts.is_orphan { 0 } else { RECHECK };
        let wake = |waiter: &Waiter, bits| {
            if waiter.fire(bits, is_complete) {
                waiter.target.wake_from_worker(worker);
            }
        };
        for (event, bits) in [(Event::Read, INPUT), (Event::Write, OUTPUT)] {
            if events & (bits | FAILURE) != 0 {
                context.note_edge(event);
                state.takers[event as usize].front().get().inspect(|first| wake(first, events));
            }
        }
        for watcher in state.watchers.iter().filter(|watcher| events & (watcher.interest | FAILURE) != 0) {
            wake(watcher, events | doubt);
        }
        if is_home && !EventLoop::of(worker).is_edge_triggered() {
            state.registered = 0;
            state.poller = None;
            let others =
                state.watchers.iter().chain(state.takers.iter().filter_map(|takers| takers.front().get()));
            others.filter(|waiter| !waiter.has_fired()).for_each(|waiter| wake(waiter, RECHECK));
        }
    }
}

impl State {
    pub(super) fn token(&self, fd: i32) -> u64 {
        u64::from(self.generation) << 32 | fd as u64
    }

    pub(super) fn has_waiters(&self) -> bool {
        !self.watchers.is_empty() || self.takers.iter().any(|takers| !takers.is_empty())
    }

    /// Makes sure that some poller watches for `interest`: that of `here`, if none does yet.
    #[inline]
    pub(super) fn register(&mut self, fd: i32, interest: u32, here: Option<&'static Worker>) -> Result<()> {
        let is_stranger =
            matches!((self.poller, here), (Some(poller), Some(here)) if !core::ptr::eq(poller, here));
        self.strangers = if is_stranger { self.strangers + 1 } else { 0 };
        if self.poller.is_some() && interest & !self.registered == 0 && self.strangers < MOVE_AFTER {
            return Ok(());
        }
        self.register_anew(fd, interest, here)
    }

    #[cold]
    fn register_anew(&mut self, fd: i32, interest: u32, here: Option<&'static Worker>) -> Result<()> {
        let worker =
            if self.strangers < MOVE_AFTER { self.poller.or(here) } else { here }.ok_or(Errno::EBADF)?;
        let event_loop = EventLoop::of(worker);
        // Output is left out until somebody waits for it, since every read by the peer would report it.
        let sides = if interest & OUTPUT != 0 { OUTPUT } else { 0 }
            | if event_loop.is_edge_triggered() {
                INPUT
            } else if interest & POLLIN as u32 != 0 {
                POLLRDHUP as u32
            } else {
                0
            };
        let wanted = self.registered | interest | sides;
        let is_same = self.poller.is_some_and(|poller| core::ptr::eq(poller, worker));
        event_loop.watch(fd, self.token(fd), wanted, is_same)?;
        if !is_same {
            self.deregister(fd);
        }
        (self.poller, self.registered, self.strangers) = (Some(worker), wanted, 0);
        Ok(())
    }

    pub(super) fn deregister(&mut self, fd: i32) {
        self.registered = 0;
        self.poller.take().inspect(|worker| EventLoop::of(worker).unwatch(fd));
    }

    /// Wakes the waiters that have one of `bits`, to try again.
    pub(super) fn fire(&self, bits: u32) {
        let all = self.watchers.iter().chain(self.takers.iter().flatten());
        all.filter(|waiter| (waiter.interest | FAILURE) & bits != 0).for_each(|waiter| waiter.recheck(None));
    }
}

/// Wakes those who wait for one direction of a descriptor, as if its event had come.
pub fn cancel_event(fd: i32, event: Event) {
    FdContext::of(fd).inspect(|context| context.state.lock().fire(event.interest()));
}

/// Takes a descriptor out of its poller, and wakes all who wait for it. They register it again.
pub fn cancel_all(fd: i32) {
    if let Some(context) = FdContext::of(fd) {
        let mut state = context.state.lock();
        state.deregister(fd);
        state.fire(!0);
    }
}
