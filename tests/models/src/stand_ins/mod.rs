//! What the shipped files import, in forms that loom can schedule.

pub mod event_loop;
pub mod fiber;
pub mod kernel;
pub mod scheduler;
pub mod signal;
pub mod subscription;
pub mod sync;
pub mod sys;

pub mod arch {
    pub const CACHE_LINE: usize = 64;

    pub fn prefetch(_: usize) {}
}

/// The runtime never frees what its threads share.
pub fn leak<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}
