//! Settles who has a worker: the carrier whose fiber has suspended, or whoever took it meanwhile.

use super::queue::RunQueue;
use crate::sync::{Acquire, AtomicU64, Relaxed, Release};

/// Odd while a fiber runs. Whoever makes it even again has the worker.
#[derive(Default)]
#[repr(transparent)]
pub struct Turn(AtomicU64);

impl Turn {
    /// Called by the carrier that has the worker. Publishes its work to whoever ends the turn.
    #[inline]
    pub fn begin(&self) -> u64 {
        let turn = self.0.load(Relaxed) + 1;
        self.0.store(turn, Release);
        turn
    }

    /// Takes the worker from the fiber whose turn this is. False if the turn is over.
    ///
    /// The queue proves that the caller holds the worker's lock. Its carrier needs that anyway, for the next fiber.
    #[inline]
    pub fn end(&self, turn: u64, _: &mut RunQueue) -> bool {
        let is_current = self.current() == turn;
        if is_current {
            self.0.store(turn + 1, Release);
        }
        is_current
    }

    #[inline]
    pub fn current(&self) -> u64 {
        self.0.load(Acquire)
    }
}
