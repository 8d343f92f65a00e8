//! The monitor takes a worker while its fiber is suspending, or giving the worker away.

#[path = "../../../../src/scheduler/turn.rs"]
mod turn;

use loom::cell::UnsafeCell;
use turn::Turn;

use super::{explore, join, spawn};
use crate::stand_ins::leak;

#[derive(Default)]
struct Worker {
    turn: Turn,
    /// Stands for all that only the worker's carrier touches. loom reports a race on it.
    switches: UnsafeCell<u64>,
}

// SAFETY: this is what the model checks.
unsafe impl Sync for Worker {}

impl Worker {
    /// Runs up to `fibers`, and returns whether the carrier still has the worker.
    fn work(&self, fibers: usize) -> bool {
        (0..fibers).all(|_| {
            // SAFETY: the caller has the worker.
            self.switches.with_mut(|switches| unsafe { *switches += 1 });
            self.turn.end(self.turn.begin())
        })
    }
}

#[test]
fn one_carrier_has_the_worker_and_sees_what_the_last_one_did() {
    explore(4, || {
        let worker = leak(Worker::default());
        // Each then works as the spare carrier that it would hand the worker to.
        let takers = [(); 2].map(|()| {
            spawn(|| {
                let turn = worker.turn.current();
                turn % 2 == 1 && worker.turn.end(turn) && worker.work(1)
            })
        });
        let has_it = worker.work(2);
        assert_eq!(takers.map(join).into_iter().chain([has_it]).filter(|&has_it| has_it).count(), 1);
    });
}
