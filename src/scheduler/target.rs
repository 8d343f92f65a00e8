//! Whom a timer or an event wakes.

use super::{Worker, park};
use crate::fiber::{Current, Fiber};

/// Runtime code that must not block. It may be called under a descriptor's lock.
pub trait Notify: Sync {
    /// `here` is the worker from whose loop the call comes, if any.
    fn notify(&'static self, token: u64, here: Option<&'static Worker>);
}

#[derive(Clone, Copy)]
pub enum Target {
    Fiber(&'static Fiber),
    Call(&'static dyn Notify, u64),
}

impl Target {
    #[inline]
    pub fn wake(self, by: Option<Current>) {
        match self {
            Self::Fiber(fiber) => park::wake(fiber, by),
            Self::Call(receiver, token) => receiver.notify(token, None),
        }
    }

    #[inline]
    pub fn wake_from_worker(self, worker: &'static Worker) {
        match self {
            Self::Fiber(fiber) => park::wake_from_worker(fiber, worker),
            Self::Call(receiver, token) => receiver.notify(token, Some(worker)),
        }
    }
}
