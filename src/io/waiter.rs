//! One fiber's wait for one descriptor: `add_event` and `del_event`.

use core::cell::Cell;

use intrusive_collections::{LinkedList, LinkedListLink, UnsafeRef, intrusive_adapter};

use super::context::{Event, FdContext, INPUT, OUTPUT, State};
use super::{CANNOT_PARK, lifecycle};
use crate::fiber::Fiber;
use crate::scheduler::{Target, Worker};
use crate::sync::{Acquire, AtomicI32, AtomicU32, MutexGuard, Relaxed, Release, SeqCst};
use crate::sys::{Errno, Result};

/// With the bits of an event: they may not be how the descriptor stands.
pub(super) const RECHECK: u32 = 1 << 31;
/// With the bits of an event: the poller had more events than it could report at once.
pub(super) const PARTIAL: u32 = 1 << 30;
/// The descriptor of a waiter that is in no list.
const NOWHERE: i32 = -1;

/// Lives on the waiting fiber's stack, and must not move once added. Dropping it is `del_event`.
pub(super) struct Waiter {
    link: LinkedListLink,
    pub target: Target,
    /// The worker that should poll for a target that is no fiber.
    worker: Option<&'static Worker>,
    pub interest: u32,
    fired: AtomicU32,
    /// The descriptor whose list it is in. A `close` moves it to a hidden duplicate, under both locks.
    fd: AtomicI32,
    /// The queue in which it takes turns, if any.
    takes: Option<Event>,
    /// The descriptor's edges from before the last try.
    edges: Cell<[u32; 2]>,
}

// SAFETY: the link is touched only under the context's lock, and the cell only by the waiting fiber.
unsafe impl Sync for Waiter {}

intrusive_adapter!(pub(super) ByLink = UnsafeRef<Waiter>: Waiter { link => LinkedListLink });

impl Waiter {
    /// Made before the first try, so that an edge that comes after the try is not missed.
    #[inline]
    pub fn new(
        fiber: &'static Fiber,
        context: Option<&FdContext>,
        interest: u32,
        takes: Option<Event>,
    ) -> Self {
        let edges = Cell::new(context.map_or([0; 2], Self::edges_of));
        Self {
            link: LinkedListLink::new(),
            target: Target::Fiber(fiber),
            worker: None,
            interest,
            fired: AtomicU32::new(0),
            fd: AtomicI32::new(NOWHERE),
            takes,
            edges,
        }
    }

    pub fn calling(target: Target, worker: &'static Worker, context: &FdContext, interest: u32) -> Self {
        Self {
            link: LinkedListLink::new(),
            target,
            worker: Some(worker),
            interest,
            fired: AtomicU32::new(0),
            fd: AtomicI32::new(NOWHERE),
            takes: None,
            edges: Cell::new(Self::edges_of(context)),
        }
    }

    #[inline]
    pub fn fiber(&self) -> Option<&'static Fiber> {
        if let Target::Fiber(fiber) = self.target { Some(fiber) } else { None }
    }

    #[inline]
    fn edges_of(context: &FdContext) -> [u32; 2] {
        [context.edges(Event::Read), context.edges(Event::Write)]
    }

    /// Notes that the last try left nothing to read.
    #[inline]
    pub fn note_drained(&self, context: &FdContext) {
        context.note_drained(self.edges.get()[Event::Read as usize]);
    }

    fn list<'a>(&self, state: &'a mut State) -> &'a mut LinkedList<ByLink> {
        match self.takes {
            Some(event) => &mut state.takers[event as usize],
            None => &mut state.watchers,
        }
    }

    /// Starts to wait for `fd`, whose `state` the caller has locked. Returns the worker that polls it.
    #[inline]
    pub fn add_event(
        &self,
        fd: i32,
        context: &FdContext,
        state: &mut State,
    ) -> Result<Option<&'static Worker>> {
        if state.facts.is_unwatchable {
            return Err(CANNOT_PARK);
        }
        self.register(fd, state)?;
        self.fd.store(fd, Relaxed);
        context.last_waiter.store(&raw const self.fired as usize, Relaxed);
        // SAFETY: `drop` takes the waiter out of the list, and it does not move until then.
        self.list(state).push_back(unsafe { UnsafeRef::from_raw(self) });
        let (before, now) = (self.edges.get(), Self::edges_of(context));
        let sides = [self.interest & OUTPUT == 0 || self.interest & INPUT != 0, self.interest & OUTPUT != 0];
        if (0..2).any(|side| sides[side] && before[side] != now[side]) {
            self.fired.store(RECHECK, Relaxed);
        }
        Ok(state.poller)
    }

    #[inline]
    fn register(&self, fd: i32, state: &mut State) -> Result<()> {
        match state.register(fd, self.interest, self.fiber().map_or(self.worker, Fiber::worker)) {
            // A regular file cannot be watched, and never changes.
            Ok(()) | Err(Errno::EPERM) if self.takes.is_none() => Ok(()),
            result => result.map_err(|_| CANNOT_PARK),
        }
    }

    /// Returns whether the caller must wake the fiber.
    #[inline]
    pub fn fire(&self, bits: u32, is_complete: bool) -> bool {
        self.fired.fetch_or(bits | if is_complete { 0 } else { PARTIAL }, SeqCst) == 0
    }

    /// Wakes the fiber to try again. The caller holds the context's lock.
    pub fn recheck(&self, by: Option<&Fiber>) {
        if self.fire(RECHECK, true) {
            self.target.wake(by);
        }
    }

    pub fn is_added(&self) -> bool {
        self.fd.load(Acquire) != NOWHERE
    }

    #[inline]
    pub fn has_fired(&self) -> bool {
        self.fired() != 0
    }

    #[inline]
    pub fn fired(&self) -> u32 {
        self.fired.load(Acquire)
    }

    /// Locks the context whose list holds the waiter.
    #[inline]
    fn lock(&self) -> Option<(i32, &'static FdContext, MutexGuard<'static, State>)> {
        loop {
            let fd = self.fd.load(Acquire);
            let context = FdContext::of(fd)?;
            let state = context.state.lock();
            if self.fd.load(Relaxed) == fd {
                return Some((fd, context, state));
            }
        }
    }

    /// Gets ready for another try, and calls it with the descriptor that now names the file, its
    /// context, and the events since the last try. A `close` waits for the try to end.
    #[inline(always)]
    pub fn retry<T>(&self, attempt: impl FnOnce(i32, &FdContext, u32) -> Result<T>) -> Result<T> {
        let (fd, context, mut state) = self.lock().ok_or(Errno::EBADF)?;
        let fired = self.fired.load(Relaxed);
        self.fired.store(0, Relaxed);
        self.edges.set(Self::edges_of(context));
        if state.facts.is_unwatchable {
            return Err(CANNOT_PARK);
        } else if state.poller.is_none() || self.interest & !state.registered != 0 {
            self.register(fd, &mut state)?;
        }
        let round = context.attempts.begin();
        drop(state);
        let result = attempt(fd, context, fired);
        context.attempts.end(round);
        result
    }

    /// Moves a waiter that is in no list to that of `to`, or leaves it to fail with `EBADF`.
    pub fn rehome(waiter: UnsafeRef<Self>, to: Option<(i32, &mut State)>) {
        match to {
            Some((fd, state)) => {
                waiter.fd.store(fd, Release);
                waiter.list(state).push_back(waiter);
            }
            None => {
                waiter.recheck(None);
                waiter.fd.store(NOWHERE, Release);
            }
        }
    }

    #[inline]
    fn del_event(&self) {
        let Some((fd, _, mut state)) = self.lock() else { return };
        let list = self.list(&mut state);
        // SAFETY: `fd` says that it is in this list.
        unsafe { list.cursor_mut_from_ptr(self) }.remove();
        if self.takes.is_some() {
            list.front().get().inspect(|next| next.recheck(self.fiber()));
        }
        if state.facts.is_orphan && !state.has_waiters() {
            lifecycle::close_orphan(fd, &mut state);
        }
    }
}

impl Drop for Waiter {
    #[inline]
    fn drop(&mut self) {
        self.del_event();
    }
}
