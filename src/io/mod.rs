//! Waiting for descriptors.
//!
//! A call that would block tries once without blocking, calls `add_event` on the descriptor's
//! `FdContext`, parks, and tries again (`blocking.rs`). The descriptor is registered with one
//! worker's `Poller`, edge-triggered, from its first wait until it is closed.

mod attempts;
mod blocking;
mod context;
mod descriptor;
mod event_loop;
mod kind;
pub mod lifecycle;
mod manager;
mod poller;
mod readiness;
mod subscription;
mod waiter;

pub use blocking::Transfer;
pub use context::{Event, FdContext, cancel_all, cancel_event};
pub use descriptor::Descriptor;
pub use kind::Kind;
pub use manager::{IoManager, Settings, Size, configure};
pub use poller::Backend;
pub use readiness::{Watch, poll_one, wait_for_any};
pub use subscription::Subscription;

use crate::sync::Alone;
use crate::sys::Errno;

/// The call must be left to the kernel, on a kernel thread that may block.
pub const CANNOT_PARK: Errno = Errno::ENOTSUPP;

pub fn after_fork(alone: &Alone) {
    context::CONTEXTS.clear(alone);
}
