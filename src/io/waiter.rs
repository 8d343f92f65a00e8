//! An entry in a descriptor's list of those who wait for it.

use core::marker::PhantomPinned;

use intrusive_collections::{LinkedListLink, UnsafeRef, intrusive_adapter};

use super::event::Event;
use crate::fiber::{Current, Fiber};
use crate::scheduler::Target;
use crate::sync::{Acquire, AtomicI32, AtomicU32, SeqCst};

/// With the bits of an event: they may not be how the descriptor stands.
pub(super) const RECHECK: u32 = 1 << 31;
/// With the bits of an event: the poller had more events than it could report at once.
pub(super) const PARTIAL: u32 = 1 << 30;
/// The descriptor of a waiter that is in no list.
pub(super) const NOWHERE: i32 = -1;

pub(super) struct Waiter {
    link: LinkedListLink,
    pub target: Target,
    pub interest: u32,
    /// The events that have come since its last try.
    pub fired: AtomicU32,
    /// The descriptor whose list it is in. A `close` moves it to a hidden duplicate, under both locks.
    pub fd: AtomicI32,
    /// The event that its call uses up, if any. Only the first such waiter is woken.
    pub exclusive: Option<Event>,
    /// Other threads reach it through the list.
    _pinned: PhantomPinned,
}

// SAFETY: the link is touched only under the descriptor's lock.
unsafe impl Sync for Waiter {}

intrusive_adapter!(pub(super) ByLink = UnsafeRef<Waiter>: Waiter { link => LinkedListLink });

impl Waiter {
    #[inline]
    pub fn new(target: Target, interest: u32, exclusive: Option<Event>) -> Self {
        Self {
            link: LinkedListLink::new(),
            target,
            interest,
            fired: AtomicU32::new(0),
            fd: AtomicI32::new(NOWHERE),
            exclusive,
            _pinned: PhantomPinned,
        }
    }

    #[inline]
    pub fn fiber(&self) -> Option<&'static Fiber> {
        if let Target::Fiber(fiber) = self.target { Some(fiber) } else { None }
    }

    /// Returns whether the caller must wake the fiber.
    #[inline]
    pub fn fire(&self, bits: u32, is_complete: bool) -> bool {
        self.fired.fetch_or(bits | if is_complete { 0 } else { PARTIAL }, SeqCst) == 0
    }

    /// Wakes the fiber to try again. The caller holds the context's lock.
    pub fn recheck(&self, by: Option<Current>) {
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
}
