//! A wait for a descriptor that no fiber is parked in, for the C API's events and channels.

use alloc::boxed::Box;
use core::pin::Pin;

use super::context::FdContext;
use super::event::{Watch, poll_one};
use super::kind::Kind;
use super::manager::{IoManager, Wait};
use crate::scheduler::Notify;
use crate::sys::{self, Errno, Result, own_fd};

/// Notifies its receiver once that the descriptor may be ready, and again after each `poll`.
pub struct Subscription {
    waiter: Pin<Box<Wait>>,
    fd: i32,
    /// Without the gate a `close` goes unseen, so no registration may outlast its subscription.
    sees_close: bool,
    /// `None` until it matters.
    uses_events_up: Option<bool>,
}

// SAFETY: the wait names no fiber, and its cell is touched only through `&mut self`.
unsafe impl Send for Subscription {}

impl Subscription {
    /// A descriptor that is ready already may bring no notice, so the caller must `poll`.
    pub fn new(
        fd: i32,
        interest: u32,
        manager: IoManager,
        receiver: &'static dyn Notify,
        token: u64,
    ) -> Result<Self> {
        let sees_close = !manager.worker().scheduler().only_polls();
        let known = FdContext::of(fd).filter(|context| sees_close && context.state.lock().poller.is_some());
        let context = match known {
            Some(context) => context,
            None => Self::check(fd).and_then(|()| FdContext::of_open(fd).ok_or(Errno::NOMEM))?,
        };
        if !sees_close {
            IoManager::cancel_all(fd);
        }
        let waiter = Box::pin(Wait::of_subscription(manager, context, interest, receiver, token));
        manager
            .add_event(waiter.as_ref(), fd, context, &mut context.state.lock())
            .map_err(|_| Errno::OPNOTSUPP)?;
        Ok(Self { waiter, fd, sees_close, uses_events_up: None })
    }

    /// Whether the program has this descriptor open.
    pub fn check(fd: i32) -> Result<()> {
        rustix::io::fcntl_getfd(sys::borrow(fd)?)?;
        if own_fd::is_hidden(fd) { Err(Errno::BADF) } else { Ok(()) }
    }

    /// The bits of `poll(2)` that the descriptor has now. `POLLNVAL` once it has been closed.
    pub fn poll(&mut self) -> i16 {
        let watch = Watch { fd: self.fd, events: self.waiter.interest as i16, revents: 0 };
        let ask = |fd, _: &FdContext, fired: u32| {
            let now = if FdContext::is_quiet(&watch) { 0 } else { poll_one(fd, watch.events) };
            // On some files the poller's own look uses the event up.
            let is_used_up = now == 0
                && fired as i16 & watch.events != 0
                && *self
                    .uses_events_up
                    .get_or_insert_with(|| Kind::of(fd).is_ok_and(|kind| !kind.can_be_watched()));
            Ok(if is_used_up { fired as i16 & watch.events } else { now })
        };
        self.waiter.retry(ask).unwrap_or(libc::POLLNVAL)
    }

    pub fn is_closed(&self) -> bool {
        !self.waiter.is_added()
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        if !self.sees_close {
            IoManager::cancel_all(self.fd);
        }
    }
}
