//! One file for each protocol, and one test for each promise.

extern crate alloc;

mod batching;
mod descriptors;
mod futexes;
mod hand_off;
mod idling;
mod parking;
mod placements;
mod process;
mod two_workers;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, PoisonError};

// Also the names that the shipped files in `idling` and `hand_off` import.
use eastio_models::{fiber, futex, io, outcome, scheduler, signal, stand_ins, sync, sys, wait};
use loom::thread::{JoinHandle, spawn};

use crate::stand_ins::kernel::Kernel;
use crate::sync::ForkChild;

/// Runs `model` under loom's schedules with at most so many preemptions, or `LOOM_MAX_PREEMPTIONS`.
/// Returns its distinct results, in order.
fn explore<T: Ord + Send + 'static>(
    preemptions: usize,
    model: impl Fn() -> T + Send + Sync + 'static,
) -> Vec<T> {
    /// The shipped files keep their tables in statics.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _alone = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    builder.max_branches = 10_000;
    let seen = Arc::new(Mutex::new((0, BTreeSet::new())));
    let record = Arc::clone(&seen);
    builder.check(move || {
        Kernel::boot();
        scheduler::forget_all(&ForkChild);
        io::after_fork(&ForkChild);
        let result = model();
        let (executions, results) = &mut *record.lock().unwrap();
        *executions += 1;
        results.insert(result);
    });
    let (executions, results) = std::mem::take(&mut *seen.lock().unwrap());
    print!("{executions} executions ... ");
    results.into_iter().collect()
}

/// Shows that a model has reached the race that it is about. `mutate.sh` knows the message.
#[track_caller]
fn assert_went_both_ways(results: Vec<bool>) {
    assert!(results == [false, true], "the race went only one way: {results:?}");
}

fn join<T>(thread: JoinHandle<T>) -> T {
    thread.join().unwrap()
}
