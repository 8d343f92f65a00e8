//! The monitor takes a worker while its fiber is suspending, or giving the worker away.

#![allow(dead_code, reason = "the model uses part of each shipped file")]

#[path = "../../../../src/scheduler/queue.rs"]
mod queue;
#[path = "../../../../src/scheduler/turn.rs"]
mod turn;

use loom::cell::UnsafeCell;
use turn::Turn;

use super::{explore, join, spawn};
use crate::stand_ins::leak;
use crate::sync::Mutex;

#[derive(Default)]
struct Worker {
    turn: Turn,
    queue: Mutex<queue::RunQueue>,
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
            let turn = self.turn.begin();
            self.turn.end(turn, &mut self.queue.lock())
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
                let has_it = turn % 2 == 1 && worker.turn.end(turn, &mut worker.queue.lock());
                has_it && worker.work(1)
            })
        });
        let has_it = worker.work(2);
        assert_eq!(takers.map(join).into_iter().chain([has_it]).filter(|&has_it| has_it).count(), 1);
    });
}
