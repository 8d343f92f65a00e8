//! The default poller: edge-triggered epoll.

use core::mem::MaybeUninit;

use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::fd::{AsRawFd, BorrowedFd};

use super::{Poller, Ready, Report, Source, WANTS_COMPLETE_BATCHES};
use crate::arch::calls;
use crate::sync::Relaxed;
use crate::sys::own_fd::OwnFd;
use crate::sys::{self, Errno, Result};

/// A short batch is run while what the wake-ups touched is still in the cache and the TLB.
const SHORT_BATCH: usize = 64;
/// A `poll` of several descriptors needs no system call only if the batch that woke it was complete.
const BATCH: usize = 2048;

#[derive(Default)]
pub struct Epoll(OwnFd);

impl Epoll {
    fn control(&self, fd: BorrowedFd, token: u64, events: u32, is_watched: bool) -> Result<()> {
        let (data, flags) =
            (EventData::new_u64(token), EventFlags::from_bits_retain(events) | EventFlags::ET);
        self.0.with(|set| {
            let added = if is_watched { Err(Errno::EXIST) } else { epoll::add(set, fd, data, flags) };
            match added {
                Err(Errno::EXIST) => epoll::modify(set, fd, data, flags),
                added => added,
            }
        })
    }
}

impl Poller for Epoll {
    fn open(&'static self, sources: &[Source]) -> Result<()> {
        self.0.open(|| epoll::create(CreateFlags::CLOEXEC))?;
        sources.iter().try_for_each(|source| {
            source.fd.with(|fd| Ok(self.control(fd, source.token, libc::POLLIN as u32, false)))?
        })
    }

    fn is_edge_triggered(&self) -> bool {
        true
    }

    fn watch(&self, fd: i32, token: u64, events: u32, is_watched: bool) -> Result<()> {
        self.control(sys::borrow(fd)?, token, events, is_watched)
    }

    fn unwatch(&self, fd: i32) {
        // Fails only if the descriptor was closed unseen, and its events then carry an old generation.
        let _ = sys::borrow(fd).and_then(|fd| self.0.with(|set| epoll::delete(set, fd)));
    }

    fn wait(&self, blocks: bool, report: Report) {
        let mut events = [MaybeUninit::<Ready>::uninit(); BATCH];
        let room = if WANTS_COMPLETE_BATCHES.load(Relaxed) { BATCH } else { SHORT_BATCH };
        let timeout = if blocks { -1isize } else { 0 };
        let wait = |set: BorrowedFd| {
            // SAFETY: the buffer has room for `BATCH` events.
            Ok(unsafe {
                sys::perform(calls::epoll_wait(set.as_raw_fd(), events.as_mut_ptr() as usize, room, timeout))
            })
        };
        let count = self.0.with(wait).map_or(0, |count| count.unwrap_or(0));
        // SAFETY: the kernel filled in this many.
        report(unsafe { core::slice::from_raw_parts(events.as_ptr().cast(), count) }, count < room);
    }

    fn close(&self) {
        self.0.close();
    }
}
