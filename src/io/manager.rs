//! `IoManager`: the one way to begin, end and cancel a wait for a descriptor.

use core::cell::Cell;
use core::ops::Deref;
use core::pin::Pin;

use intrusive_collections::UnsafeRef;
use libc::{POLLIN, POLLRDHUP};

use super::context::{FdContext, State};
use super::event::{Event, INPUT, OUTPUT};
use super::event_loop::deregister;
use super::facts::Facts;
use super::waiter::{RECHECK, Waiter};
use crate::fiber::Current;
use crate::outcome::{CannotPark, Outcome};
use crate::scheduler::{Notify, Target, Worker};
use crate::sync::{Acquire, MutexGuard, Relaxed};
use crate::sys::{Errno, Result, own_fd};

/// How many waits from other workers it takes for a descriptor to move to one of them.
const MOVE_AFTER: u8 = 16;

/// A worker, as the poller of descriptors that nobody polls yet. The records of descriptors belong to
/// the process, so a wait can be ended or cancelled without knowing which manager began it.
#[derive(Clone, Copy)]
pub struct IoManager(&'static Worker);

impl IoManager {
    #[inline]
    pub fn on(worker: &'static Worker) -> Self {
        Self(worker)
    }

    /// Fails for a bound fiber that has left its scheduler.
    #[inline]
    pub(super) fn of(fiber: Current) -> Outcome<Self> {
        fiber.worker().map(Self).ok_or(CannotPark)
    }

    pub(super) fn worker(self) -> &'static Worker {
        self.0
    }

    /// Starts to wait for `fd`, whose `state` the caller has locked.
    #[inline]
    pub(super) fn add_event(
        self,
        wait: Pin<&Wait>,
        fd: i32,
        context: &FdContext,
        state: &mut State,
    ) -> Outcome<()> {
        assert!(!wait.is_added());
        self.register_for(&wait, fd, state)?;
        wait.fd.store(fd, Relaxed);
        context.last_waiter.store(&raw const wait.fired as usize, Relaxed);
        // SAFETY: it is pinned, so it stays where it is until its `drop` takes it out of the list.
        state.list_for(&wait).push_back(unsafe { UnsafeRef::from_raw(&raw const wait.waiter) });
        let (before, now) = (wait.edges.get(), edges_of(context));
        let sides = [wait.interest & OUTPUT == 0 || wait.interest & INPUT != 0, wait.interest & OUTPUT != 0];
        if (0..2).any(|side| sides[side] && before[side] != now[side]) {
            wait.fired.store(RECHECK, Relaxed);
        }
        Ok(())
    }

    /// Ends a wait, if it has begun. Dropping the wait does this.
    #[inline]
    fn del_event(wait: &Wait) {
        let Some((fd, context, mut state)) = wait.lock() else { return };
        let list = state.list_for(wait);
        // SAFETY: its `fd` says that it is in this list.
        unsafe { list.cursor_mut_from_ptr(&raw const wait.waiter) }.remove();
        if let (Some(_), Some(next), Owner::Fiber(by)) = (wait.exclusive, list.front().get(), wait.owner) {
            next.recheck(Some(by));
        }
        Self::close_unused_duplicate(fd, context, &mut state);
    }

    /// Wakes those who wait for one direction of a descriptor, as if its event had come.
    pub fn cancel_event(fd: i32, event: Event) {
        if let Some(context) = FdContext::of(fd) {
            context.state.lock().fire(event.interest());
        }
    }

    /// Takes a descriptor out of its poller, and wakes all who wait for it. They register it again.
    pub fn cancel_all(fd: i32) {
        if let Some(context) = FdContext::of(fd) {
            let mut state = context.state.lock();
            deregister(fd, &mut state);
            state.fire(!0);
        }
    }

    #[inline]
    pub(super) fn close_unused_duplicate(fd: i32, context: &FdContext, state: &mut State) {
        if state.facts.is_duplicate && !state.has_waiters() {
            deregister(fd, state);
            context.reset(state, Facts::UNKNOWN);
            own_fd::close(fd);
        }
    }

    #[inline]
    fn register_for(self, waiter: &Waiter, fd: i32, state: &mut State) -> Outcome<()> {
        if state.facts.is_unwatchable {
            return Err(CannotPark);
        }
        match self.register(fd, waiter.interest, state) {
            // A regular file cannot be watched, and never changes.
            Err(Errno::PERM) if waiter.exclusive.is_none() => Ok(()),
            result => result.map_err(|_| CannotPark),
        }
    }

    /// Makes sure that some poller watches for `interest`.
    #[inline]
    pub(super) fn register(self, fd: i32, interest: u32, state: &mut State) -> Result<()> {
        let is_remote = state.poller.is_some() && !state.is_polled_by(self.0);
        state.remote_waits = if is_remote { state.remote_waits.saturating_add(1) } else { 0 };
        match state.poller.filter(|_| state.remote_waits < MOVE_AFTER) {
            Some(_) if interest & !state.registered == 0 => Ok(()),
            poller => poller.map_or(self, Self).watch(fd, interest, state),
        }
    }

    #[cold]
    fn watch(self, fd: i32, interest: u32, state: &mut State) -> Result<()> {
        let event_loop = &self.0.reactor;
        // Output is left out until somebody waits for it, since every read by the peer would report it.
        let output = if interest & OUTPUT != 0 { OUTPUT } else { 0 };
        let hang_up = if interest & POLLIN as u32 != 0 { POLLRDHUP as u32 } else { 0 };
        let wanted = state.registered
            | interest
            | output
            | if event_loop.is_edge_triggered() { INPUT } else { hang_up };
        let is_ours = state.is_polled_by(self.0);
        event_loop.watch(fd, state.token(fd), wanted, is_ours)?;
        if !is_ours {
            deregister(fd, state);
        }
        (state.poller, state.registered, state.remote_waits) = (Some(self.0), wanted, 0);
        Ok(())
    }
}

#[derive(Clone, Copy)]
enum Owner {
    Fiber(Current),
    Subscription(IoManager),
}

/// One wait for one descriptor, as its owner has it.
pub(super) struct Wait {
    waiter: Waiter,
    owner: Owner,
    /// The descriptor's edges from before the last try.
    edges: Cell<[u32; 2]>,
}

#[inline]
fn edges_of(context: &FdContext) -> [u32; 2] {
    [context.edges(Event::Read), context.edges(Event::Write)]
}

impl Wait {
    /// Made before the first try, so that an edge that comes after the try is not missed.
    #[inline]
    pub fn of_fiber(
        fiber: Current,
        context: Option<&FdContext>,
        interest: u32,
        exclusive: Option<Event>,
    ) -> Self {
        let waiter = Waiter::new(Target::Fiber(*fiber), interest, exclusive);
        Self { waiter, owner: Owner::Fiber(fiber), edges: Cell::new(context.map_or([0; 2], edges_of)) }
    }

    pub fn of_subscription(
        manager: IoManager,
        context: &FdContext,
        interest: u32,
        receiver: &'static dyn Notify,
        token: u64,
    ) -> Self {
        let waiter = Waiter::new(Target::Call(receiver, token), interest, None);
        Self { waiter, owner: Owner::Subscription(manager), edges: Cell::new(edges_of(context)) }
    }

    /// Notes that the last try left nothing to read.
    #[inline]
    pub fn note_drained(&self, context: &FdContext) {
        context.note_drained(self.edges.get()[Event::Read as usize]);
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
    pub fn retry<T>(&self, attempt: impl FnOnce(i32, &FdContext, u32) -> Outcome<T>) -> Outcome<T> {
        let (fd, context, mut state) = self.lock().ok_or(Errno::BADF)?;
        let fired = self.fired.load(Relaxed);
        self.fired.store(0, Relaxed);
        self.edges.set(edges_of(context));
        if state.facts.is_unwatchable || state.poller.is_none() || self.interest & !state.registered != 0 {
            let manager = match self.owner {
                Owner::Fiber(fiber) => IoManager::of(fiber)?,
                Owner::Subscription(manager) => manager,
            };
            manager.register_for(self, fd, &mut state)?;
        }
        let round = context.attempts.begin();
        drop(state);
        let result = attempt(fd, context, fired);
        context.attempts.end(round);
        result
    }
}

impl Deref for Wait {
    type Target = Waiter;

    #[inline(always)]
    fn deref(&self) -> &Waiter {
        &self.waiter
    }
}

impl Drop for Wait {
    #[inline]
    fn drop(&mut self) {
        IoManager::del_event(self);
    }
}
