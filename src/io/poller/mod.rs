//! The kernel interfaces that a worker can wait through.

mod epoll;
mod poll;

use alloc::boxed::Box;
use core::sync::atomic::AtomicBool;

use crate::sync::Relaxed;
use crate::sys::Result;
use crate::sys::own_fd::OwnFd;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Backend {
    #[default]
    Epoll,
    Poll,
}

impl Backend {
    pub(super) fn make(self) -> Box<dyn Poller> {
        match self {
            Self::Epoll => Box::<epoll::Epoll>::default(),
            Self::Poll => Box::<poll::Poll>::default(),
        }
    }
}

/// One of the runtime's own descriptors, which is reported each time something new happens to it.
#[derive(Clone, Copy)]
pub(super) struct Source {
    pub fd: &'static OwnFd,
    pub token: u64,
    /// Whether a read makes it not ready again, and takes nothing from the program.
    pub can_read: bool,
}

/// A token, and the bits of `poll` that its descriptor has.
pub(super) type Ready = libc::epoll_event;

/// Takes a batch, and whether that is all that is ready.
pub(super) type Report<'a> = &'a mut dyn FnMut(&[Ready], bool);

static WANTS_COMPLETE_BATCHES: AtomicBool = AtomicBool::new(false);

/// Notes that a partial batch of events has cost the program's `poll` a system call.
#[inline]
pub(super) fn prefer_complete_batches() {
    if !WANTS_COMPLETE_BATCHES.load(Relaxed) {
        WANTS_COMPLETE_BATCHES.store(true, Relaxed);
    }
}

/// Any thread may call `watch` and `unwatch`. Only the worker calls `wait`.
pub(super) trait Poller: Sync {
    /// The first source is the eventfd that tickles the worker.
    fn open(&'static self, sources: &[Source]) -> Result<()>;

    /// If not, a descriptor is reported once for each `watch`.
    fn is_edge_triggered(&self) -> bool;

    /// Reports `token` when the descriptor has one of `events`, which it may have already.
    fn watch(&self, fd: i32, token: u64, events: u32, is_watched: bool) -> Result<()>;

    fn unwatch(&self, fd: i32);

    fn wait(&self, blocks: bool, report: Report);

    fn close(&self);
}
