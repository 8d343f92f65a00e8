//! Waiting for descriptors.
//!
//! A call that would block tries once without blocking, calls `add_event` on its fiber's `IoManager`,
//! parks, and tries again (`blocking.rs`). The descriptor is registered with one worker's `Poller`,
//! edge-triggered, from its first wait until it is closed.
//!
//! A file imports only from those listed above it.

mod event;

mod kind;

pub mod facts;

mod attempts;

mod waiter;

mod context;

pub mod cork;

mod poller;

mod event_loop;

pub mod workers;

mod manager;

mod descriptor;

pub mod tracking;

pub mod closing;

pub mod epoll_sets;

mod blocking;

mod readiness;

mod subscription;

pub use blocking::Transfer;
pub use descriptor::Descriptor;
pub use event::{Event, Watch, poll_one};
pub use kind::Kind;
pub use manager::IoManager;
pub use poller::Backend;
pub use readiness::wait_for_any;
pub use subscription::Subscription;

use crate::sync::ForkChild;

pub fn after_fork(child: &ForkChild) {
    context::CONTEXTS.clear(child);
    cork::forget_scores();
}
