//! Waiting for any of several descriptors, as `poll`, `select` and `epoll_wait` do.

use core::pin::Pin;

use smallvec::SmallVec;

use super::context::FdContext;
use super::descriptor::Descriptor;
use super::event::{FAILURE, Watch};
use super::manager::{IoManager, Wait};
use super::poller;
use super::waiter::{PARTIAL, RECHECK};
use crate::fiber::Current;
use crate::outcome::{CannotPark, Interrupted, Outcome, Restart};
use crate::sys::clock::Deadline;
use crate::wait::{self, Stop};

/// Parks until `ask`, the call with no timeout, counts something. It is given the descriptor that
/// now names the first watch's file. With `may_answer`, the count may instead come from the events
/// that woke the fiber: then it is `Ok(None)`, and `revents` are filled in.
#[inline(always)]
pub fn wait_for_any(
    fiber: Current,
    watches: &mut [Watch],
    timeout: Option<u64>,
    may_answer: bool,
    mut ask: impl FnMut(i32) -> Outcome,
) -> Outcome<Option<usize>> {
    let mut waiters = SmallVec::<[Wait; 2]>::with_capacity(watches.len());
    waiters.extend(
        watches.iter().map(|watch| {
            Wait::of_fiber(fiber, FdContext::of(watch.fd), u32::from(watch.events as u16), None)
        }),
    );
    let waiters = waiters.as_slice();
    let is_skipped = may_answer && !fiber.needs_attention() && watches.iter().all(FdContext::is_quiet);
    if !is_skipped && let count @ 1.. = ask(watches.first().map_or(-1, |first| first.fd))? {
        return Ok(Some(count));
    }
    let deadline =
        timeout.map(|timeout| if timeout == 0 { Deadline::after(0) } else { Deadline::for_timeout(timeout) });

    // An event is the answer only if it cannot be older than this call. That holds if this fiber is
    // keeping the one worker that polls these descriptors from polling.
    let here = fiber.held_worker();
    let mut is_trusted = may_answer && here.is_some();
    for (watch, waiter) in watches.iter().zip(waiters).filter(|(watch, _)| watch.fd >= 0) {
        let context = FdContext::of_open(watch.fd).ok_or(CannotPark)?;
        let mut state = context.state.lock();
        if !state.facts.kind.can_be_watched() {
            drop(state);
            Descriptor::get(fiber, watch.fd)
                .filter(|known| known.kind().can_be_watched())
                .ok_or(CannotPark)?;
            state = context.state.lock();
        }
        if may_answer && !is_skipped && watch.events & libc::POLLIN != 0 {
            waiter.note_drained(context);
        }
        // SAFETY: the vector is shadowed above, so nothing can move its items before they are dropped.
        let waiter = unsafe { Pin::new_unchecked(waiter) };
        IoManager::of(fiber)?.add_event(waiter, watch.fd, context, &mut state)?;
        is_trusted &= here.is_some_and(|here| state.is_polled_by(here));
    }
    is_trusted &= fiber.held_worker().is_some();

    loop {
        let stop = wait::until(fiber, deadline, || waiters.iter().any(|waiter| waiter.has_fired())).err();
        // Of descriptors that were ready before the call, a partial batch may show only some.
        let doubts = RECHECK | if is_skipped && watches.len() > 1 { PARTIAL } else { 0 };
        if stop.is_none() && is_trusted && waiters.iter().all(|waiter| waiter.fired() & doubts == 0) {
            for (watch, waiter) in watches.iter_mut().zip(waiters) {
                watch.revents = (waiter.fired() & (waiter.interest | FAILURE)) as i16;
            }
            return Ok(None);
        }
        is_trusted = false;
        if waiters.iter().any(|waiter| waiter.fired() & doubts & PARTIAL != 0) {
            poller::prefer_complete_batches();
        }

        if stop == Some(Stop::Interrupted) && !is_skipped {
            return Err(Interrupted(Restart::IfUnhandled));
        }
        for waiter in waiters.iter().skip(1).filter(|waiter| waiter.has_fired()) {
            // A descriptor that was closed and could not be kept shows in `ask`.
            if waiter.is_added() {
                waiter.retry(|_, _, _| Ok(()))?;
            }
        }
        let count = match waiters.first().filter(|first| first.is_added()) {
            Some(first) => first.retry(|fd, _, _| ask(fd))?,
            None => ask(-1)?,
        };
        match (count, stop) {
            (0, None) => {}
            (0, Some(Stop::Interrupted)) => return Err(Interrupted(Restart::IfUnhandled)),
            (count, _) => return Ok(Some(count)),
        }
    }
}
