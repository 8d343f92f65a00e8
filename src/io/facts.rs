//! What the runtime has learnt of an open file, and for how long it may trust that.

use super::kind::Kind;
use crate::sync::{Acquire, SeqCst, StaticBool, StaticU32};

/// Advances whenever another process may have come to share every open file.
static SHARING_EPOCH: StaticU32 = StaticU32::new(1);

/// Any descriptor may be closed or changed unseen, so nothing is kept about one and none is watched.
pub(super) static ARE_DISTRUSTED: StaticBool = StaticBool::new(false);

#[inline]
pub fn are_distrusted() -> bool {
    ARE_DISTRUSTED.load(SeqCst)
}

/// Read before the call that makes a file, since a `fork` may come before `made` does.
#[derive(Clone, Copy)]
pub struct Epoch(pub(super) u32);

impl Epoch {
    #[inline]
    pub fn now() -> Self {
        Self(SHARING_EPOCH.load(Acquire))
    }
}

/// Notes that another process may now share every open file.
pub fn share_all() {
    SHARING_EPOCH.fetch_add(2, SeqCst);
}

/// Flags and timeouts belong to the open file, so they are cached only while nothing else can reach it.
#[derive(Clone, Copy)]
pub(super) struct Facts {
    pub kind: Kind,
    pub knows_flags: bool,
    pub is_nonblocking: bool,
    pub is_listener: bool,
    pub refuses_nowait: bool,
    /// `O_NONBLOCK` may not be set even for a moment.
    pub keeps_flags: bool,
    /// The runtime made it for calls that were blocked on a descriptor when that was closed. It lasts as long as they do.
    pub is_duplicate: bool,
    /// It is being closed, or must stay out of our pollers. Calls on it are left to the kernel.
    pub is_unwatchable: bool,
    pub had_lasting_event: bool,
    /// A try took the error that the kernel would have kept for the next call.
    pub owes_reset: bool,
    /// The sharing epoch in which we saw the file being made, or 0 once it has been duplicated.
    pub private_in: u32,
    /// For each `Event`: 0 if not known, and `u64::MAX` for none.
    pub timeouts: [u64; 2],
}

impl Default for Facts {
    fn default() -> Self {
        Self::UNKNOWN
    }
}

impl Facts {
    pub const UNKNOWN: Self = Self {
        kind: Kind::Unknown,
        knows_flags: false,
        is_nonblocking: false,
        is_listener: false,
        refuses_nowait: false,
        keeps_flags: false,
        is_duplicate: false,
        is_unwatchable: false,
        had_lasting_event: false,
        owes_reset: false,
        private_in: 0,
        timeouts: [0; 2],
    };

    #[inline]
    pub fn is_private(&self) -> bool {
        self.private_in == SHARING_EPOCH.load(Acquire)
    }
}
