//! Closing descriptors that others may be waiting for.

use super::context::{CONTEXTS, FdContext, State};
use super::cork;
use super::event_loop::deregister;
use super::facts::{self, Facts};
use super::kind::Kind;
use super::manager::IoManager;
use super::tracking;
use crate::fiber::Fiber;
use crate::log;
use crate::scheduler::{Scheduler, Worker};
use crate::sync::{Release, SeqCst};
use crate::sys::clock::MILLISECOND;
use crate::sys::{self, Result, own_fd};

/// Runs a call that closes the descriptors from `first` to `last`.
#[inline]
pub fn during<T>(first: i32, last: i32, close: impl FnOnce() -> T) -> T {
    let mut detached = smallvec::SmallVec::<[(&FdContext, u32); 1]>::new();
    if first == last {
        detached.extend(FdContext::of(first).map(|context| (context, detach(first, context))));
    } else {
        detached.extend(in_use(first, last).map(|(fd, context)| (context, detach(fd, context))));
    }
    let result = close();
    for (context, generation) in detached {
        let mut state = context.state.lock();
        if state.generation == generation {
            state.facts.is_unwatchable = false;
            // A call that began meanwhile knows the old file, and must not wait for the next one.
            state.generation = generation.wrapping_add(1);
        }
    }
    result
}

/// The program's descriptors of which something is known.
fn in_use(first: i32, last: i32) -> impl Iterator<Item = (i32, &'static FdContext)> {
    let is_in_use = |context: &FdContext| {
        let state = context.state.lock();
        state.facts.kind != Kind::Unknown
            || state.poller.is_some()
            || state.has_waiters()
            || context.is_drained()
    };
    let contexts = CONTEXTS.range(first as usize, last as usize).map(|(fd, context)| (fd as i32, context));
    contexts.filter(move |&(fd, context)| is_in_use(context) && !own_fd::is_hidden(fd))
}

/// Notes that the descriptor may be closed or changed unseen, at any time. Calls on it are left to the
/// kernel until it is seen being closed or made.
pub fn distrust(fd: i32) {
    let is_open = || !own_fd::is_hidden(fd) && sys::borrow(fd).and_then(rustix::io::fcntl_getfd).is_ok();
    if let Some(context) = FdContext::of(fd)
        .filter(|_| !own_fd::is_hidden(fd))
        .or_else(|| is_open().then(|| FdContext::of_open(fd))?)
    {
        tracking::share(fd);
        detach(fd, context);
    }
}

/// The same for every descriptor, and for good.
pub fn distrust_all() {
    if !facts::ARE_DISTRUSTED.swap(true, SeqCst) {
        log!(
            Info,
            "a call that waits for a descriptor now holds a kernel thread: eastio cannot follow an io_uring"
        );
        for (fd, _) in in_use(0, i32::MAX) {
            distrust(fd);
        }
    }
}

/// Parts a descriptor from its file before a `close`, and returns its new generation. A call that is
/// blocked on it outlives the `close`, so its waiters move to a duplicate.
fn detach(fd: i32, context: &'static FdContext) -> u32 {
    // Closing a socket with unread input discards what it has not sent.
    cork::push_socket(fd);
    let mut state = context.state.lock();
    let (poller, registered) = (state.poller, state.registered);
    let may_block = state.facts.is_listener || state.facts.refuses_nowait;
    // Unlike a blocked call, a subscription does not keep the file open.
    state.dismiss(|waiter| waiter.fiber().is_none());
    // The kernel drops an epoll registration only with the last descriptor of the file.
    let is_last = state.facts.is_private() && !state.has_waiters();
    if !(is_last && state.poller.is_some_and(|worker| worker.reactor.is_edge_triggered())) {
        deregister(fd, &mut state);
    }
    if state.has_waiters() {
        move_waiters(fd, &mut state, poller, registered);
    }
    context.reset(&mut state, Facts { is_unwatchable: true, ..Facts::UNKNOWN });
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
    let Ok(duplicate) = sys::borrow(fd).and_then(own_fd::hide) else { return state.dismiss(|_| true) };
    let Some(context) = FdContext::of_open(duplicate) else {
        own_fd::close(duplicate);
        return state.dismiss(|_| true);
    };
    let mut moved = context.state.lock();
    context.reset(&mut moved, Facts { is_duplicate: true, ..state.facts });
    state.take_waiters(
        |_| true,
        |waiter| {
            waiter.fd.store(duplicate, Release);
            moved.list_for(&waiter).push_back(waiter);
        },
    );
    if poller.is_none_or(|worker| IoManager::on(worker).register(duplicate, interest, &mut moved).is_err()) {
        moved.fire(!0);
    }
}

/// Frees a hidden number for the program's `dup2`, which then closes it as it would one of its own.
pub fn free_hidden_number(fd: i32) -> Result<()> {
    if !own_fd::vacate(fd, || Scheduler::all().for_each(Scheduler::tickle_workers))? {
        if let Some(context) = FdContext::of(fd) {
            detach(fd, context);
        }
        own_fd::reveal(fd);
    }
    Ok(())
}

/// Takes the waiters on the stack of a fiber that was killed out of their lists.
pub fn forget_waits_of(fiber: &Fiber) {
    for (fd, context) in CONTEXTS.range(0, usize::MAX) {
        let (mut state, mut has_found) = (context.state.lock(), false);
        state.take_waiters(
            |waiter| waiter.fiber().is_some_and(|owner| core::ptr::eq(owner, fiber)),
            |_| has_found = true,
        );
        if has_found {
            context.attempts.write_off();
            state.fire(!0);
            IoManager::close_unused_duplicate(fd as i32, context, &mut state);
        }
    }
}
