//! The blocking loop: try, `add_event`, park, retry.

use core::pin::{Pin, pin};

use super::context::FdContext;
use super::descriptor::Descriptor;
use super::event::{Event, FAILURE, poll_one};
use super::kind::{Kind, socket_option};
use super::manager::{IoManager, Wait};
use super::waiter::{RECHECK, Waiter};
use crate::outcome::{CannotPark, Errno, Error, Failure, Interrupted, Outcome, Restart};
use crate::scheduler::batching;
use crate::signal;
use crate::sys;
use crate::sys::clock::{self, Deadline};
use crate::wait::{self, Stop};

/// No event tells the writer of a full Unix socket that its peer has stopped reading, so it looks this often.
const BLIND_RECHECK: u64 = clock::SECOND;

/// What a blocking call waits for, and when it is over.
#[derive(Clone, Copy)]
pub struct Transfer {
    pub event: Event,
    /// It goes on until it has moved this much, or an attempt moves nothing.
    pub wanted: usize,
    /// It uses the event up, so only one such call needs waking at a time.
    pub is_exclusive: bool,
    /// For a plain read: the size of the buffer.
    pub capacity: Option<usize>,
    /// Whether the descriptor's readiness says when the call can go on.
    pub can_park: bool,
    /// False if the call itself asks not to block.
    pub may_wait: bool,
}

impl Transfer {
    /// A call that is over at its first success.
    pub fn once(event: Event) -> Self {
        Self { event, wanted: 0, is_exclusive: true, capacity: None, can_park: true, may_wait: true }
    }

    pub fn whole(event: Event, wanted: usize) -> Self {
        Self { wanted, ..Self::once(event) }
    }
}

impl Descriptor {
    /// Does a blocking call. `attempt` gets a descriptor and how much has been moved, and must not block.
    #[inline(always)]
    pub fn block_on(&self, transfer: Transfer, mut attempt: impl FnMut(i32, usize) -> Outcome) -> Outcome {
        if self.facts.owes_reset && core::mem::take(&mut self.context.state.lock().facts.owes_reset) {
            return Err(Error(Errno::CONNRESET));
        }
        let Transfer { event, wanted, capacity, .. } = transfer;
        let waiter = pin!(Wait::of_fiber(
            self.fiber,
            Some(self.context),
            event.interest(),
            transfer.is_exclusive.then_some(event),
        ));
        let waiter = waiter.into_ref();
        // Whoever shares the socket may take its urgent data or turn on TLS, and either ends a read early.
        let is_tcp_read = capacity.is_some() && self.kind() == Kind::Tcp && self.facts.is_private();
        let mut attempt = |fd, context: &FdContext, done| {
            let goes_on = done > 0 && self.kind() == Kind::Tcp;
            let result =
                goes_on.then(|| spare_the_error(fd, event)).flatten().unwrap_or_else(|| attempt(fd, done));
            if goes_on && result == Err(Error(Errno::CONNRESET)) {
                // It came between the look and the try.
                context.state.lock().facts.owes_reset = true;
            }
            if result.is_ok() && self.kind().is_socket() {
                batching::note_transfer(self.fiber, event == Event::Write);
            }
            match (result, capacity) {
                (Ok(count @ 1..), Some(capacity)) if is_tcp_read && count < capacity => {
                    waiter.note_drained(context)
                }
                (Err(Error(Errno::AGAIN)), Some(_)) => waiter.note_drained(context),
                _ => {}
            }
            result
        };

        let mut done = 0;
        let would_block = is_tcp_read
            && transfer.may_wait
            && self.context.is_drained()
            && !self.facts.had_lasting_event
            && !self.is_nonblocking()?;
        if !would_block {
            match attempt(self.fd, self.context, 0) {
                Ok(count @ 1..) if count < wanted => done = count,
                Err(Error(Errno::AGAIN)) => {}
                result => return result,
            }
            if !transfer.may_wait || self.is_nonblocking() != Ok(false) {
                return so_far(done, Error(Errno::AGAIN));
            }
        }
        if !transfer.can_park {
            return so_far(done, CannotPark);
        }
        let timeout = self.timeout(event);
        let mut deadline = timeout.map(Deadline::after);
        match self.begin_wait(waiter, event) {
            Ok(()) => {}
            Err(CannotPark) if done > 0 => {
                return Ok(self.finish_blindly(done, wanted, deadline, &mut |done| {
                    attempt(self.fd, self.context, done)
                }));
            }
            Err(error) => return so_far(done, error),
        }

        let mut must_wait = done == 0;
        loop {
            let stop = if must_wait { self.park(&waiter, event, deadline) } else { None };
            // Even a wait that was stopped ends with a try, since its event may only have been on its way.
            let result = waiter.retry(|fd, context, fired| {
                if event == Event::Write && self.kind() == Kind::Stream && fired != 0 {
                    take_error(fd)?;
                }
                match attempt(fd, context, done) {
                    Err(Error(Errno::AGAIN)) if self.is_shut_datagram(event, fired) => Err(CannotPark),
                    result => result,
                }
            });
            must_wait = result == Err(Error(Errno::AGAIN));
            let stop = match result {
                Ok(count) if count == 0 || done + count >= wanted => return Ok(done + count),
                Ok(count) => {
                    done += count;
                    // A Unix socket times each wait for room, and TCP the whole call.
                    if event == Event::Write && self.kind() != Kind::Tcp && stop.is_none() {
                        deadline = timeout.map(Deadline::after);
                    }
                    stop
                }
                Err(Error(Errno::AGAIN)) => stop,
                Err(Interrupted(_)) => signal::is_handler_due(self.fiber).then_some(Stop::Interrupted),
                Err(error) => return so_far(done, error),
            };
            match stop {
                None => {}
                Some(Stop::TimedOut) => return so_far(done, Error(Errno::AGAIN)),
                Some(Stop::Interrupted) if timeout.is_some() => {
                    return so_far(done, Interrupted(Restart::IfUnhandled));
                }
                Some(Stop::Interrupted) => return so_far(done, Interrupted(Restart::IfAsked)),
            }
        }
    }

    /// Finishes a call that has begun, and so cannot be left to the kernel, when no poller will watch for it.
    #[cold]
    fn finish_blindly(
        &self,
        mut done: usize,
        wanted: usize,
        deadline: Option<Deadline>,
        attempt: &mut dyn FnMut(usize) -> Outcome,
    ) -> usize {
        let pause = || {
            wait::until(self.fiber, Some(Deadline::after(clock::MILLISECOND)), || false)
                == Err(Stop::TimedOut)
        };
        while done < wanted && self.context.state.lock().generation == self.generation {
            match attempt(done) {
                Ok(count @ 1..) => done += count,
                Err(Error(Errno::AGAIN)) if !deadline.is_some_and(Deadline::has_passed) && pause() => {}
                _ => break,
            }
        }
        done
    }

    #[inline(always)]
    fn park(&self, waiter: &Waiter, event: Event, deadline: Option<Deadline>) -> Option<Stop> {
        let is_blind = event == Event::Write && matches!(self.kind(), Kind::Stream | Kind::Datagram);
        let recheck = is_blind
            .then(|| Deadline::after(BLIND_RECHECK))
            .filter(|recheck| deadline.is_none_or(|end| recheck.at < end.at));
        let stop = wait::until(self.fiber, recheck.or(deadline), || waiter.has_fired()).err();
        stop.filter(|&stop| recheck.is_none() || stop == Stop::Interrupted)
    }

    #[inline]
    fn begin_wait(&self, waiter: Pin<&Wait>, event: Event) -> Outcome<()> {
        let mut state = self.context.state.lock();
        if state.generation != self.generation {
            // Closed before the call had begun to wait, so the call may as well have come after.
            return Err(Interrupted(Restart::Always));
        }
        if self.kind() == Kind::Datagram
            && event == Event::Read
            && state.facts.had_lasting_event
            && is_shut_for_reading(self.fd)
        {
            return Err(CannotPark);
        }
        IoManager::of(self.fiber)?.add_event(waiter, self.fd, self.context, &mut state)?;
        // The first try may have been skipped for a short read, which proves nothing after such an event.
        if state.facts.had_lasting_event != self.facts.had_lasting_event {
            waiter.fire(RECHECK, true);
        }
        Ok(())
    }

    /// After `shutdown`, only a read that may block gets a datagram socket's end of file.
    #[inline]
    fn is_shut_datagram(&self, event: Event, fired: u32) -> bool {
        self.kind() == Kind::Datagram
            && event == Event::Read
            && fired & (libc::POLLRDHUP as u32 | RECHECK) != 0
            && is_shut_for_reading(self.fd)
    }
}

#[cold]
fn is_shut_for_reading(fd: i32) -> bool {
    poll_one(fd, libc::POLLRDHUP) & libc::POLLRDHUP != 0
}

/// TCP keeps a reset for the next call once a call has moved data, but a further try would use
/// it up. So this answers in place of a try that could meet one.
#[inline(never)]
fn spare_the_error(fd: i32, event: Event) -> Option<Outcome> {
    let events = u32::from(poll_one(fd, libc::POLLIN) as u16);
    let has_data = || sys::borrow(fd).is_ok_and(|fd| rustix::io::ioctl_fionread(fd) != Ok(0));
    match event {
        Event::Write => (events & FAILURE == FAILURE).then_some(Ok(0)),
        Event::Read if has_data() => None,
        // The end of the stream, an error, or the mark of urgent data.
        Event::Read if events & (libc::POLLIN | libc::POLLHUP) as u32 != 0 => Some(Ok(0)),
        Event::Read => Some(Err(Error(Errno::AGAIN))),
    }
}

/// A writer that was waiting on a Unix socket gets its error, where a new call would get `EPIPE`.
fn take_error(fd: i32) -> Outcome<()> {
    match socket_option(fd, libc::SO_ERROR) {
        Ok(error @ 1..) => Err(Error(Errno::from_raw_os_error(error))),
        _ => Ok(()),
    }
}

/// A call that has moved anything reports that, and not what stopped it.
#[inline]
fn so_far(done: usize, error: Failure) -> Outcome {
    if done > 0 { Ok(done) } else { Err(error) }
}
