//! The life of a thread: how glibc's `clone` becomes a fiber, how it ends, and what `fork` leaves.

mod exit;
pub mod fallback;
mod fork;
mod inheritance;
pub mod join;
mod life;
mod observer;
mod spawn;
mod unbinding;

pub use exit::exit;
pub use fork::{foreign_tid, fork};
pub use inheritance::{
    change_inherited_state, expect_outside_change, stop_workers_if_alone, worker_for_child,
};
pub use life::Life;
pub(crate) use observer::set_observer;
pub use observer::{Observer, rename};
pub(crate) use spawn::spawn;
pub use spawn::{Creation, Destination};
pub use unbinding::{note_child, reaped, reconsider_binding};

use crate::fiber::Current;
use crate::scheduler::placement;

/// Counts a call that would be cheaper on a worker, after enough of which the main thread roams.
#[inline]
pub fn consider_roaming(fiber: Current) {
    placement::consider_roaming(fiber, || fiber.signal_mask());
}
