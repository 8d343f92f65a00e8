//! A wait for a descriptor that no fiber is parked in, for the C API's events and channels.

use alloc::boxed::Box;

use super::context::{FdContext, State};
use super::readiness::{self, Watch};
use super::waiter::Waiter;
use super::{Kind, cancel_all, poll_one};
use crate::scheduler::{Notify, Target, Worker};
use crate::sys::{self, Errno, Result, own_fd};

/// Notifies its receiver once that the descriptor may be ready, and again after each `poll`.
pub struct Subscription {
    waiter: Box<Waiter>,
    fd: i32,
    /// Without the gate a `close` goes unseen, so no registration may outlast its subscription.
    sees_close: bool,
    /// `None` until it matters.
    uses_events_up: Option<bool>,
}

// SAFETY: the waiter's cell is touched only through `&mut self`.
unsafe impl Send for Subscription {}

impl Subscription {
    /// A descriptor that is ready already may bring no notice, so the caller must `poll`.
    pub fn new(
        fd: i32,
        interest: u32,
        worker: &'static Worker,
        receiver: &'static dyn Notify,
        token: u64,
    ) -> Result<Self> {
        let sees_close = !worker.scheduler().only_polls();
        let known = FdContext::of(fd).filter(|context| sees_close && context.state.lock().poller.is_some());
        let context = match known {
            Some(context) => context,
            None => Self::check(fd).and_then(|()| FdContext::of_open(fd).ok_or(Errno::ENOMEM))?,
        };
        if !sees_close {
            cancel_all(fd);
        }
        let waiter = Box::new(Waiter::calling(Target::Call(receiver, token), worker, context, interest));
        waiter.add_event(fd, context, &mut context.state.lock()).map_err(|_| Errno::EOPNOTSUPP)?;
        Ok(Self { waiter, fd, sees_close, uses_events_up: None })
    }

    /// Whether the program has this descriptor open.
    pub fn check(fd: i32) -> Result<()> {
        rustix::io::fcntl_getfd(sys::borrow(fd)?).map_err(sys::errno)?;
        if own_fd::is_hidden(fd) { Err(Errno::EBADF) } else { Ok(()) }
    }

    /// The bits of `poll(2)` that the descriptor has now. `POLLNVAL` once it has been closed.
    pub fn poll(&mut self) -> i16 {
        let watch = Watch { fd: self.fd, events: self.waiter.interest as i16, revents: 0 };
        let ask = |fd, _: &FdContext, fired: u32| {
            let now = if readiness::is_quiet(&watch) { 0 } else { poll_one(fd, watch.events) };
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
            cancel_all(self.fd);
        }
    }
}

/// Unlike a blocked call, a subscription does not keep a file open once its descriptor is closed.
pub(super) fn end_all(state: &mut State) {
    let mut cursor = state.watchers.front_mut();
    while let Some(waiter) = cursor.get() {
        if matches!(waiter.target, Target::Fiber(_)) {
            cursor.move_next();
        } else if let Some(waiter) = cursor.remove() {
            Waiter::rehome(waiter, None);
        }
    }
}
