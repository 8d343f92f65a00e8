//! The kernel interfaces that a worker can wait through.

mod epoll;
mod poll;

use alloc::boxed::Box;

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

/// Takes a token, the bits of `poll`, and whether all that is ready is being reported.
pub(super) type Report<'a> = &'a mut dyn FnMut(u64, u32, bool);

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
