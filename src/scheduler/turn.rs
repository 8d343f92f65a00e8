//! Settles who has a worker: the carrier whose fiber has suspended, or whoever took it meanwhile.

use crate::sync::{AcqRel, Acquire, AtomicU64, Relaxed, Release};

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
    #[inline]
    pub fn end(&self, turn: u64) -> bool {
        self.0.compare_exchange(turn, turn + 1, AcqRel, Acquire).is_ok()
    }

    #[inline]
    pub fn current(&self) -> u64 {
        self.0.load(Acquire)
    }
}
