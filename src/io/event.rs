//! What a descriptor can be ready for.

use libc::{
    POLLERR, POLLHUP, POLLIN, POLLOUT, POLLPRI, POLLRDBAND, POLLRDHUP, POLLRDNORM, POLLWRBAND, POLLWRNORM,
};

use crate::arch::calls;
use crate::sys;

/// `poll` and `epoll` agree on these bits.
pub(super) const INPUT: u32 = (POLLIN | POLLRDNORM | POLLRDBAND | POLLPRI | POLLRDHUP) as u32;
pub(super) const OUTPUT: u32 = (POLLOUT | POLLWRNORM | POLLWRBAND) as u32;
pub(super) const FAILURE: u32 = (POLLERR | POLLHUP) as u32;
/// After one of these, a descriptor can be ready with no new edge.
pub(super) const LASTING: u32 = FAILURE | (POLLRDHUP | POLLPRI) as u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    Read,
    Write,
}

impl Event {
    pub(super) fn interest(self) -> u32 {
        match self {
            Self::Read => POLLIN as u32,
            Self::Write => POLLOUT as u32,
        }
    }
}

/// A `pollfd`. A negative descriptor is passed over.
pub type Watch = libc::pollfd;

/// The events that one descriptor has now.
pub fn poll_one(fd: i32, events: i16) -> i16 {
    let mut watch = Watch { fd, events, revents: 0 };
    // SAFETY: the one entry is a local.
    match unsafe { sys::perform(calls::poll(&raw mut watch as usize, 1, 0)) } {
        Ok(_) => watch.revents,
        // Whoever asks then makes the real call, which knows best.
        Err(_) => libc::POLLERR,
    }
}
