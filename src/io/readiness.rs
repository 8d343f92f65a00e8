//! Waiting for any of several descriptors, as `poll`, `select` and `epoll_wait` do.

use smallvec::SmallVec;

use super::context::{FAILURE, FdContext, INPUT};
use super::waiter::{PARTIAL, RECHECK, Waiter};
use super::{CANNOT_PARK, Descriptor};
use crate::fiber::Fiber;
use crate::sync::Relaxed;
use crate::sys::clock::Deadline;
use crate::sys::{Errno, Result, Sysno, syscall};
use crate::wait::{self, Stop};

/// A `pollfd`. A negative descriptor is passed over.
pub type Watch = libc::pollfd;

static WANTS_COMPLETE_BATCHES: core::sync::atomic::AtomicBool = core::sync::atomic::AtomicBool::new(false);

/// Whether a partial batch of events has cost a `poll` a system call.
pub(super) fn wants_complete_batches() -> bool {
    WANTS_COMPLETE_BATCHES.load(Relaxed)
}

/// The events that one descriptor has now.
pub fn poll_one(fd: i32, events: i16) -> i16 {
    let mut watch = Watch { fd, events, revents: 0 };
    // SAFETY: the one entry is a local.
    match unsafe { syscall!(Sysno::poll, &raw mut watch, 1, 0) } {
        Ok(_) => watch.revents,
        // Whoever asks then makes the real call, which knows best.
        Err(_) => libc::POLLERR,
    }
}

fn interest(watch: &Watch) -> u32 {
    u32::from(watch.events as u16)
}

/// Whether the descriptor is known to have none of the events that are asked for.
#[inline]
pub(super) fn is_quiet(watch: &Watch) -> bool {
    let is_drained =
        |context: &FdContext| context.is_drained() && !context.state.lock().facts.had_lasting_event;
    watch.fd < 0 || (interest(watch) & !INPUT == 0 && FdContext::of(watch.fd).is_some_and(is_drained))
}

/// Parks until `ask`, the call with no timeout, counts something. It is given the descriptor that
/// now names the first watch's file. With `may_answer`, the count may instead come from the events
/// that woke the fiber: then it is `Ok(None)`, and `revents` are filled in.
#[inline(always)]
pub fn wait_for_any(
    fiber: &'static Fiber,
    watches: &mut [Watch],
    timeout: Option<u64>,
    may_answer: bool,
    mut ask: impl FnMut(i32) -> Result<usize>,
) -> Result<Option<usize>> {
    let mut waiters = SmallVec::<[Waiter; 2]>::with_capacity(watches.len());
    waiters.extend(
        watches.iter().map(|watch| Waiter::new(fiber, FdContext::of(watch.fd), interest(watch), None)),
    );
    let is_skipped = may_answer && !fiber.needs_attention() && watches.iter().all(is_quiet);
    if !is_skipped && let count @ 1.. = ask(watches.first().map_or(-1, |first| first.fd))? {
        return Ok(Some(count));
    }
    let deadline =
        timeout.map(|timeout| if timeout == 0 { Deadline::after(0) } else { Deadline::for_timeout(timeout) });

    // An event is the answer only if it cannot be older than this call. That holds if this fiber is
    // keeping the one worker that polls these descriptors from polling.
    let here = fiber.carrier().worker();
    let mut is_trusted = may_answer && here.is_some();
    for (watch, waiter) in watches.iter().zip(&waiters).filter(|(watch, _)| watch.fd >= 0) {
        let context = FdContext::of_open(watch.fd).ok_or(CANNOT_PARK)?;
        let mut state = context.state.lock();
        if !state.facts.kind.can_be_watched() {
            drop(state);
            Descriptor::get(fiber, watch.fd)
                .filter(|known| known.kind().can_be_watched())
                .ok_or(CANNOT_PARK)?;
            state = context.state.lock();
        }
        if may_answer && !is_skipped && watch.events & libc::POLLIN != 0 {
            waiter.note_drained(context);
        }
        let poller = waiter.add_event(watch.fd, context, &mut state)?;
        is_trusted &= poller.map(core::ptr::from_ref) == here.map(core::ptr::from_ref);
    }
    is_trusted &= fiber.carrier().worker().is_some();

    loop {
        let stop = wait::until(fiber, deadline, || waiters.iter().any(Waiter::has_fired)).err();
        // Of descriptors that were ready before the call, a partial batch may show only some.
        let doubts = RECHECK | if is_skipped && watches.len() > 1 { PARTIAL } else { 0 };
        if stop.is_none() && is_trusted && waiters.iter().all(|waiter| waiter.fired() & doubts == 0) {
            for (watch, waiter) in watches.iter_mut().zip(&waiters) {
                watch.revents = (waiter.fired() & (waiter.interest | FAILURE)) as i16;
            }
            return Ok(None);
        }
        is_trusted = false;
        if waiters.iter().any(|waiter| waiter.fired() & doubts & PARTIAL != 0) && !wants_complete_batches() {
            WANTS_COMPLETE_BATCHES.store(true, Relaxed);
        }

        if stop == Some(Stop::Interrupted) && !is_skipped {
            return Err(Errno::ERESTARTNOHAND);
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
            (0, Some(Stop::Interrupted)) => return Err(Errno::ERESTARTNOHAND),
            (count, _) => return Ok(Some(count)),
        }
    }
}
