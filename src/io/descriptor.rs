//! One of the program's descriptors as a call sees it: its kind, flags and timeouts.

use rustix::fs::OFlags;

use super::context::FdContext;
use super::cork;
use super::event::Event;
use super::facts::{self, Facts};
use super::kind::{Kind, socket_option};
use crate::fiber::Current;
use crate::outcome::{CannotPark, Outcome};
use crate::scheduler::batching::{self, CallSite};
use crate::sync::{Acquire, Release};
use crate::sys::clock::{self, MICROSECOND};
use crate::sys::{self, Result};

const NO_TIMEOUT: u64 = u64::MAX;

/// One of the program's descriptors, for the length of one call.
pub struct Descriptor {
    pub(super) fiber: Current,
    pub fd: i32,
    pub(super) context: &'static FdContext,
    pub(super) facts: Facts,
    pub(super) generation: u32,
}

impl Descriptor {
    /// `None` if the descriptor is not open, or the kernel must otherwise answer.
    #[inline]
    pub fn get(fiber: Current, fd: i32) -> Option<Self> {
        if let Some(context) = FdContext::of(fd) {
            let state = context.state.lock();
            if state.facts.kind != Kind::Unknown {
                return Some(Self { fiber, fd, context, facts: state.facts, generation: state.generation });
            }
        }
        Self::classify(fiber, fd, || Kind::of(fd).ok())
    }

    /// Keeps what `ask` learns from the kernel, unless the number names another file by then.
    #[inline(never)]
    pub fn classify(fiber: Current, fd: i32, ask: impl FnOnce() -> Option<Kind>) -> Option<Self> {
        let generation = FdContext::of(fd).map_or(0, |context| context.state.lock().generation);
        let kind = ask()?;
        let context = FdContext::of_open(fd)?;
        let mut state = context.state.lock();
        state.facts.is_unwatchable |= facts::are_distrusted();
        if state.generation == generation && !state.facts.is_unwatchable && state.facts.kind == Kind::Unknown
        {
            state.facts.kind = kind;
        }
        Some(Self { fiber, fd, context, facts: Facts { kind, ..state.facts }, generation })
    }

    #[inline]
    pub fn kind(&self) -> Kind {
        self.facts.kind
    }

    fn remember(&self, change: impl FnOnce(&mut Facts)) {
        let mut state = self.context.state.lock();
        if state.generation == self.generation {
            change(&mut state.facts);
        }
    }

    pub fn refuses_nowait(&self) -> bool {
        self.facts.refuses_nowait
    }

    pub fn note_refuses_nowait(&self) {
        self.remember(|facts| facts.refuses_nowait = true);
    }

    pub fn is_listener(&self) -> bool {
        self.facts.is_listener || {
            let is_listener = socket_option(self.fd, libc::SO_ACCEPTCONN) == Ok(1);
            self.remember(|facts| facts.is_listener = is_listener);
            is_listener
        }
    }

    /// Whether the program has set `O_NONBLOCK`, if that is known without asking the kernel.
    #[inline]
    pub fn cached_nonblocking(&self) -> Option<bool> {
        (self.facts.knows_flags && self.facts.is_private()).then_some(self.facts.is_nonblocking)
    }

    #[inline]
    pub fn is_nonblocking(&self) -> Result<bool> {
        if let Some(is_nonblocking) = self.cached_nonblocking() {
            return Ok(is_nonblocking);
        }
        let _flags = self.context.flags.lock();
        let flags = rustix::fs::fcntl_getfl(sys::borrow(self.fd)?)?;
        let is_nonblocking = flags.contains(OFlags::NONBLOCK);
        self.remember(|facts| (facts.knows_flags, facts.is_nonblocking) = (true, is_nonblocking));
        Ok(is_nonblocking)
    }

    #[inline]
    pub(super) fn timeout(&self, event: Event) -> Option<u64> {
        let timeout = match self.facts.timeouts[event as usize] {
            _ if !self.kind().is_socket() => NO_TIMEOUT,
            cached @ 1.. if self.facts.is_private() => cached,
            _ => self.ask_timeout(event),
        };
        (timeout != NO_TIMEOUT).then_some(timeout)
    }

    #[inline(never)]
    fn ask_timeout(&self, event: Event) -> u64 {
        let name = if event == Event::Read { libc::SO_RCVTIMEO } else { libc::SO_SNDTIMEO };
        let _flags = self.context.flags.lock();
        let timeout = match socket_option::<[i64; 2]>(self.fd, name) {
            Ok([0, 0]) | Err(_) => NO_TIMEOUT,
            Ok([seconds, microseconds]) => {
                clock::from_timespec(rustix::time::Timespec { tv_sec: seconds, tv_nsec: microseconds * 1000 })
            }
        };
        self.remember(|facts| facts.timeouts[event as usize] = timeout);
        timeout
    }

    /// Runs a call that has no flag for not blocking, with `O_NONBLOCK` set on `fd`, which is this
    /// descriptor or its hidden duplicate. Only if no one else could notice.
    pub fn without_blocking<T>(&self, fd: i32, call: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
        let context = FdContext::of(fd).ok_or(CannotPark)?;
        let _flags = context.flags.lock();
        let facts = context.state.lock().facts;
        if !facts.is_private() || !facts.knows_flags || facts.keeps_flags {
            return Err(CannotPark);
        } else if facts.is_nonblocking {
            return call();
        }
        let socket = sys::borrow(fd)?;
        rustix::io::ioctl_fionbio(socket, true).map_err(|_| CannotPark)?;
        let result = call();
        rustix::io::ioctl_fionbio(socket, false)?;
        result
    }

    /// Runs a call that sends, as part of a burst if it can be. It is corked only if it has a `site`, and
    /// takes `cork::flags`. `has_pushed` says whether its result shows that it has sent all that was held.
    #[inline(always)]
    pub fn sending(
        &self,
        site: Option<CallSite>,
        send: impl FnOnce() -> Outcome,
        has_pushed: impl FnOnce(usize) -> bool,
    ) -> Outcome {
        let fiber = self.fiber;
        if self.kind() != Kind::Tcp
            || !self.facts.is_private()
            || !batching::is_enabled()
            || fiber.held_worker().is_none()
        {
            cork::end_burst(fiber);
            return send();
        }
        // A peer that has closed answers the first piece with a reset, which the second should meet.
        cork::before_send(fiber, self.fd, self.context, site.filter(|_| !self.facts.had_lasting_event));
        let result = send();
        cork::after_send(fiber, self.context, result.is_ok_and(has_pushed));
        result
    }

    /// Keeps other fibers from taking the connection that `accept` has just polled. One that lost it to
    /// another process blocks in the kernel, so the others wait for it only briefly.
    pub fn as_only_acceptor<T>(&self, accept: impl FnOnce() -> T) -> T {
        let flag = &self.context.is_accepting;
        if flag.swap(true, Acquire) {
            sys::await_briefly(500 * MICROSECOND, || !flag.swap(true, Acquire));
        }
        let result = accept();
        flag.store(false, Release);
        result
    }
}
