//! Sends a reply that comes in pieces as one segment.
//!
//! A *burst* is a fiber's sends on one socket with no wait between them. A send that has reliably been
//! followed at once by another is *corked*: it gets `MSG_MORE`. The kernel takes the bytes and gives the
//! result as always, and holds the segment until the next send. Whatever ends the burst instead *pushes* it.

use super::context::FdContext;
use crate::fiber::{Current, Fiber};
use crate::scheduler::batching::{CallSite, Scores};
use crate::sync::{Relaxed, SeqCst, bump, fence};
use crate::sys;
use crate::sys::clock::{self, MICROSECOND};

/// The most CPU time that a fiber may use from one send to the next.
const AT_ONCE: u64 = 60 * MICROSECOND;
const NOT_TIMED: u64 = u64::MAX;
/// Later sends of a burst share one score.
const LAST_PLACE: u8 = 15;

/// For each send: how reliably another has followed.
static FOLLOWED: Scores = Scores::zeros();
const RELIABLY: i8 = 4;
const MOST: i8 = 16;
/// The score after a cork has held data back for longer than `AT_ONCE`.
const AFTER_DELAY: i8 = -64;

/// The burst that a fiber is in, as its word in the scheduler has it.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Burst {
    fd: i32,
    /// The kernel may be holding data of it back.
    is_held: bool,
    /// A send is under way, and so may have the socket's lock.
    is_sending: bool,
    /// That send is corked.
    is_corking: bool,
}

impl Burst {
    /// Larger numbers do not fit the word.
    const HIGHEST_FD: i32 = (1 << 28) - 1;

    #[inline]
    fn of(fiber: &Fiber) -> Option<Self> {
        let word = fiber.burst().load(Relaxed);
        let [is_open, is_held, is_sending, is_corking] = [0, 1, 2, 3].map(|bit| word >> bit & 1 != 0);
        is_open.then_some(Self { fd: (word >> 4) as i32, is_held, is_sending, is_corking })
    }

    #[inline]
    fn store(self, fiber: Current) {
        let flags = [self.is_corking, self.is_sending, self.is_held, true];
        fiber
            .burst()
            .store(flags.iter().fold(self.fd as u32, |word, &flag| word << 1 | u32::from(flag)), Relaxed);
    }
}

#[inline]
fn cpu_time(fiber: Current) -> u64 {
    fiber.cpu.used() + fiber.cpu.current_run(clock::ticks(), None)
}

/// What to add to the flags of a try to send. A call that has waited is no longer corked.
#[inline]
pub fn flags(fiber: Current) -> i32 {
    if Burst::of(&fiber).is_some_and(|burst| burst.is_corking) { libc::MSG_MORE } else { 0 }
}

/// Whether the fiber is in a burst on this descriptor.
#[inline]
pub fn socket_of(fiber: Current) -> Option<i32> {
    Burst::of(&fiber).map(|burst| burst.fd)
}

/// Begins a send on a TCP socket that nobody else has. It may be corked if it has a `site`.
#[inline]
pub(super) fn before_send(fiber: Current, fd: i32, context: &FdContext, site: Option<CallSite>) {
    let last = &context.last_send;
    let (was_held, place) = match Burst::of(&fiber) {
        Some(burst) if burst.fd == fd => {
            learn(fiber, burst, context, true);
            (burst.is_held, (last.place.load(Relaxed) + 1).min(LAST_PLACE))
        }
        _ => {
            end_burst(fiber);
            (false, 0)
        }
    };
    if fd > Burst::HIGHEST_FD {
        return;
    }
    let site = site.map(|site| site.at_place(place));
    let score = site.map_or(0, |site| FOLLOWED.of(site));
    let is_corking = score >= RELIABLY;
    last.site.store(site.map_or(0, |site| site.0), Relaxed);
    last.place.store(place, Relaxed);
    // Most sends are never followed, and are spared the clock.
    last.cpu_time.store(if score == 0 { NOT_TIMED } else { cpu_time(fiber) }, Relaxed);
    Burst { fd, is_held: was_held || is_corking, is_sending: true, is_corking }.store(fiber);
    if is_corking && !was_held {
        context.corks.fetch_add(1, SeqCst);
    }
}

/// `has_pushed` if the kernel will have sent what it held, unless this send was corked too.
#[inline]
pub(super) fn after_send(fiber: Current, context: &FdContext, has_pushed: bool) {
    let Some(burst) = Burst::of(&fiber).filter(|burst| burst.is_held) else { return };
    let is_held = burst.is_corking || !has_pushed;
    Burst { is_held, is_sending: false, is_corking: false, ..burst }.store(fiber);
    if !is_held {
        context.corks.fetch_sub(1, SeqCst);
        return;
    }
    // Either the monitor sees this when it takes the worker, or the fiber sees that it has none.
    fence(SeqCst);
    if !has_pushed || fiber.held_worker().is_none() {
        end_burst(fiber);
    }
}

/// Scores the burst's last send, now that it is known whether another `has_followed`.
#[inline]
fn learn(fiber: Current, burst: Burst, context: &FdContext, has_followed: bool) {
    let last = &context.last_send;
    let sent_at = last.cpu_time.load(Relaxed);
    let is_soon = sent_at == NOT_TIMED || cpu_time(fiber).saturating_sub(sent_at) <= AT_ONCE;
    if let site @ 1.. = last.site.load(Relaxed) {
        FOLLOWED.change(CallSite(site), |score| match (has_followed && is_soon, burst.is_held && !is_soon) {
            (true, _) => (score + 1).min(MOST),
            (_, true) => AFTER_DELAY,
            _ => (score - RELIABLY).max(score.min(0)),
        });
    }
    if let Some(worker) = fiber.worker().filter(|_| burst.is_held) {
        bump(
            if has_followed && is_soon { &worker.counters.corks_right } else { &worker.counters.corks_wrong },
            1,
        );
    }
}

/// Pushes what the fiber has corked. The caller holds no lock.
#[inline]
pub fn end_burst(fiber: Current) {
    if let Some(burst) = Burst::of(&fiber) {
        end(fiber, burst);
    }
}

#[inline(never)]
fn end(fiber: Current, burst: Burst) {
    if let Some(context) = FdContext::of(burst.fd) {
        learn(fiber, burst, context, false);
        if burst.is_held {
            push(burst.fd, context);
            context.corks.fetch_sub(1, SeqCst);
        }
    }
    fiber.burst().store(0, Relaxed);
}

/// Pushes for a fiber that computes, has blocked unseen, or was killed. One that is sending does so itself.
pub fn push_for(fiber: &Fiber) {
    if let Some(burst) = Burst::of(fiber).filter(|burst| burst.is_held && !burst.is_sending) {
        push_socket(burst.fd);
    }
}

/// Pushes what any fiber has corked on the descriptor.
#[inline]
pub fn push_socket(fd: i32) {
    if let Some(context) = FdContext::of(fd).filter(|context| context.corks.load(SeqCst) != 0) {
        push(fd, context);
    }
}

/// For the end of the process. Closing a socket with unread input discards what it has not sent.
pub fn push_all() {
    for (fd, _) in super::context::CONTEXTS.range(0, usize::MAX) {
        push_socket(fd as i32);
    }
}

/// If the number names another socket by now, that only sends sooner what it was holding.
#[cold]
fn push(fd: i32, context: &FdContext) {
    let _options = context.flags.lock();
    // It fails only if the descriptor has just been closed.
    let _ = sys::push_segment(fd);
}

/// The child of a `fork` has other work.
pub fn forget_scores() {
    FOLLOWED.clear();
}
