//! Keeps each `FdContext` true while the program makes, shares, changes and closes descriptors.

use super::context::{CONTEXTS, Event, Facts, FdContext, SHARING_EPOCH, State};
use super::event_loop::EventLoop;
use super::waiter::Waiter;
use super::{Descriptor, IoManager, Kind, cancel_all};
use crate::fiber::Fiber;
use crate::scheduler::Worker;
use crate::sync::{Acquire, SeqCst, StaticBool, StaticI32};
use crate::sys::clock::MILLISECOND;
use crate::sys::{self, Result, own_fd};

static HIGHEST_SEEN: StaticI32 = StaticI32::new(0);
static HAS_SIGNALFDS: StaticBool = StaticBool::new(false);

/// Read before the call that makes a file, since a `fork` may come before `made` does.
#[derive(Clone, Copy)]
pub struct Epoch(u32);

impl Epoch {
    #[inline]
    pub fn now() -> Self {
        Self(SHARING_EPOCH.load(Acquire))
    }
}

/// Notes that another process may now share every open file.
pub fn share_all() {
    SHARING_EPOCH.fetch_add(2, SeqCst);
}

fn reset(context: &FdContext, state: &mut State, facts: Facts) {
    state.facts = facts;
    state.generation = state.generation.wrapping_add(1);
    (state.poller, state.registered) = (None, 0);
    context.note_edge(Event::Read);
    context.note_edge(Event::Write);
}

fn replace(fd: i32, facts: Facts) {
    if fd > HIGHEST_SEEN.load(Acquire) {
        HIGHEST_SEEN.fetch_max(fd, SeqCst);
    }
    if let Some(context) = FdContext::of_open(fd) {
        let mut state = context.state.lock();
        reset(context, &mut state, facts);
        // A call may have begun to wait as soon as the kernel had the new file. It must register again.
        state.fire(!0);
    }
}

/// Notes a descriptor for a new open file.
pub fn made(fd: i32, kind: Kind, is_nonblocking: bool, epoch: Epoch) {
    replace(fd, Facts { kind, knows_flags: true, is_nonblocking, private_in: epoch.0, ..Facts::UNKNOWN });
}

/// Notes a new descriptor about which nothing is known. Its number may have been closed unseen.
pub fn appeared(fd: i32) {
    replace(fd, Facts::UNKNOWN);
}

pub fn made_thread_name(fd: i32, thread: i32) {
    replace(fd, Facts { kind: Kind::ThreadName, thread, ..Facts::UNKNOWN });
}

/// The fiber whose `comm` file this is.
#[inline]
pub fn named_thread(fd: i32) -> Option<i32> {
    let state = FdContext::of(fd)?.state.lock();
    (state.facts.kind == Kind::ThreadName).then_some(state.facts.thread)
}

pub fn duplicated(from: i32, to: i32) {
    let Facts { kind, thread, .. } =
        FdContext::of(from).map_or(Facts::UNKNOWN, |context| context.state.lock().facts);
    replace(to, Facts { kind, thread, ..Facts::UNKNOWN });
}

pub fn classify(fiber: &'static Fiber, fd: i32) -> Kind {
    Descriptor::get(fiber, fd).map_or(Kind::Unknown, |descriptor| descriptor.kind())
}

/// Whether the process may have a signalfd. Without one, `poll` need not ask what it is watching.
#[inline]
pub fn has_signalfds() -> bool {
    HAS_SIGNALFDS.load(Acquire)
}

/// Notes that the process may have a signalfd.
pub fn expect_signalfds() {
    HAS_SIGNALFDS.store(true, SeqCst);
}

/// How many descriptors the kernel's table would have room for without the runtime's own.
pub fn table_size() -> usize {
    (HIGHEST_SEEN.load(Acquire) as usize + 1).next_power_of_two().max(libc::FD_SETSIZE)
}

fn edit<T>(fd: i32, call: impl FnOnce() -> T, change: impl FnOnce(&mut Facts)) -> T {
    let Some(context) = FdContext::of(fd) else { return call() };
    let _flags = context.flags.lock();
    let result = call();
    change(&mut context.state.lock().facts);
    result
}

/// Notes that the file is about to be reachable through another descriptor.
pub fn share(fd: i32) {
    edit(fd, || (), |facts| facts.private_in = 0);
}

/// Notes that a call may block on the descriptor in the kernel, so `O_NONBLOCK` must be left alone.
pub fn leave_to_kernel(fd: i32) {
    edit(fd, || (), |facts| facts.keeps_flags = true);
}

/// Notes that such a call has ended. It may have connected a socket that was waiting for its first write.
pub fn after_blocking_call(fd: i32) {
    if let Some(mut state) = FdContext::of(fd).map(|context| context.state.lock())
        && state.facts.kind == Kind::FastOpen
    {
        state.facts.kind = Kind::Unknown;
    }
}

/// Runs a call that reads the file's flags.
pub fn reading_flags<T>(fd: i32, call: impl FnOnce() -> T) -> T {
    edit(fd, call, |_| ())
}

/// Runs a call that may change the file's flags.
pub fn changing_flags<T>(fd: i32, call: impl FnOnce() -> T) -> T {
    edit(fd, call, |facts| facts.knows_flags = false)
}

/// Runs a call that may change the socket's timeouts.
pub fn changing_timeouts<T>(fd: i32, call: impl FnOnce() -> T) -> T {
    edit(fd, call, |facts| facts.timeouts = [0; 2])
}

/// Notes that the descriptor now behaves as another kind, and so may its duplicates.
pub fn change_kind(fd: i32, kind: Kind) {
    let Some(context) = FdContext::of_open(fd) else { return };
    if kind != Kind::Signals && !context.state.lock().facts.is_private() {
        for (_, other) in CONTEXTS.range(0, usize::MAX) {
            let facts = &mut other.state.lock().facts;
            if facts.kind.is_socket() && !facts.is_private() {
                facts.kind = Kind::Unknown;
            }
        }
    }
    context.state.lock().facts.kind = kind;
}

/// Takes the program's epoll sets that pass `test` out of our pollers for good. False if there were none.
fn release_epoll_sets(test: impl Fn(&State) -> bool) -> bool {
    let sets = CONTEXTS.range(0, usize::MAX).filter(|&(fd, _)| release_epoll_set(fd as i32, &test));
    sets.count() > 0
}

fn release_epoll_set(fd: i32, test: impl Fn(&State) -> bool) -> bool {
    let Some(mut state) = FdContext::of(fd).map(|context| context.state.lock()) else { return false };
    let is_released = state.facts.kind == Kind::Epoll && test(&state);
    if is_released {
        (state.facts.kind, state.facts.is_unwatchable) = (Kind::Opaque, true);
        state.deregister(fd);
        state.fire(!0);
    }
    is_released
}

/// Being in one of our sets counts against how deeply the program's may nest. False if none was.
pub fn unnest_epoll_sets() -> bool {
    release_epoll_sets(|state| state.poller.is_some())
}

/// Called before a file is added to an epoll set, if polling the set would use up that file's events.
pub fn stop_watching_epoll_set(fiber: &'static Fiber, set: i32) {
    match Descriptor::get(fiber, set).filter(|set| set.kind() == Kind::Epoll) {
        Some(known) if known.facts.is_private() => _ = release_epoll_set(set, |_| true),
        // Any other may be a duplicate of it.
        Some(_) => _ = release_epoll_sets(|state| !state.facts.is_private()),
        None => {}
    }
}

/// Notes that a short read of the socket no longer proves that nothing is left.
pub fn distrust_short_reads(fd: i32) {
    if let Some(context) = FdContext::of(fd) {
        context.state.lock().facts.had_lasting_event = true;
    }
}

/// Makes the waiters of a stopping worker's descriptors register them elsewhere.
pub(super) fn release_worker(worker: &'static Worker) {
    let is_its =
        |context: &FdContext| context.state.lock().poller.is_some_and(|poller| core::ptr::eq(poller, worker));
    CONTEXTS
        .range(0, usize::MAX)
        .filter(|(_, context)| is_its(context))
        .for_each(|(fd, _)| cancel_all(fd as i32));
}

/// Runs a call that closes the descriptors from `first` to `last`.
#[inline]
pub fn closing<T>(first: i32, last: i32, close: impl FnOnce() -> T) -> T {
    let mut retired = smallvec::SmallVec::<[(&FdContext, u32); 1]>::new();
    if first == last {
        retired.extend(FdContext::of(first).map(|context| (context, retire(first, context))));
    } else {
        let in_use = |context: &FdContext| {
            let state = context.state.lock();
            state.facts.kind != Kind::Unknown
                || state.poller.is_some()
                || state.has_waiters()
                || context.is_drained()
        };
        let contexts = CONTEXTS
            .range(first as usize, last as usize)
            .filter(|(fd, context)| in_use(context) && !own_fd::is_hidden(*fd as i32));
        retired.extend(contexts.map(|(fd, context)| (context, retire(fd as i32, context))));
    }
    let result = close();
    for (context, generation) in retired {
        let mut state = context.state.lock();
        if state.generation == generation {
            state.facts.is_unwatchable = false;
            // A call that began meanwhile knows the old file, and must not wait for the next one.
            state.generation = generation.wrapping_add(1);
        }
    }
    result
}

/// A call that is blocked on a descriptor outlives its `close`, so its waiters move to a duplicate.
fn retire(fd: i32, context: &'static FdContext) -> u32 {
    let mut state = context.state.lock();
    let (poller, registered) = (state.poller, state.registered);
    let may_block = state.facts.is_listener || state.facts.refuses_nowait;
    super::subscription::end_all(&mut state);
    // The kernel drops an epoll registration only with the last descriptor of the file.
    let is_last = state.facts.is_private() && !state.has_waiters();
    if !(is_last && state.poller.is_some_and(|worker| EventLoop::of(worker).is_edge_triggered())) {
        state.deregister(fd);
    }
    if state.has_waiters() {
        move_waiters(fd, &mut state, poller, registered);
    }
    reset(context, &mut state, Facts { is_unwatchable: true, ..Facts::UNKNOWN });
    let generation = state.generation;
    drop(state);
    // A try that can block, and is still there after this long, has blocked and so has found its file.
    if context.attempts.are_under_way() {
        let patience = if may_block { 50 * MILLISECOND } else { u64::MAX };
        sys::await_briefly(patience, || !context.attempts.are_under_way());
        context.attempts.write_off();
    }
    generation
}

#[cold]
fn move_waiters(fd: i32, state: &mut State, poller: Option<&'static Worker>, interest: u32) {
    let duplicate = sys::borrow(fd).and_then(own_fd::hide).ok();
    let mut heir = duplicate.and_then(|duplicate| {
        let Some(context) = FdContext::of_open(duplicate) else {
            own_fd::close(duplicate);
            return None;
        };
        let mut heir = context.state.lock();
        reset(context, &mut heir, Facts { is_orphan: true, ..state.facts });
        Some((duplicate, heir))
    });
    for list in core::iter::once(&mut state.watchers).chain(&mut state.takers) {
        while let Some(waiter) = list.pop_front() {
            Waiter::rehome(waiter, heir.as_mut().map(|(fd, state)| (*fd, &mut **state)));
        }
    }
    if let Some((fd, heir)) = &mut heir
        && heir.register(*fd, interest, poller).is_err()
    {
        heir.fire(!0);
    }
}

pub(super) fn close_orphan(fd: i32, state: &mut State) {
    state.deregister(fd);
    FdContext::of(fd).inspect(|context| reset(context, state, Facts::UNKNOWN));
    own_fd::close(fd);
}

/// Frees a hidden number for the program's `dup2`, which then closes it as it would one of its own.
pub fn surrender(fd: i32) -> Result<()> {
    if !own_fd::vacate(fd, IoManager::tickle_all)? {
        if let Some(context) = FdContext::of(fd) {
            retire(fd, context);
        }
        own_fd::reveal(fd);
    }
    Ok(())
}

/// Takes the waiters on the stack of a fiber that was killed out of their lists.
pub fn forget_waits_of(fiber: &Fiber) {
    for (fd, context) in CONTEXTS.range(0, usize::MAX) {
        let state = &mut *context.state.lock();
        let mut has_found = false;
        for list in core::iter::once(&mut state.watchers).chain(&mut state.takers) {
            let mut cursor = list.front_mut();
            while let Some(waiter) = cursor.get() {
                if waiter.fiber().is_some_and(|owner| core::ptr::eq(owner, fiber)) {
                    has_found = cursor.remove().is_some();
                } else {
                    cursor.move_next();
                }
            }
        }
        if has_found {
            context.attempts.write_off();
            state.fire(!0);
            if state.facts.is_orphan && !state.has_waiters() {
                close_orphan(fd as i32, state);
            }
        }
    }
}
