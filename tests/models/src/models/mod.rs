//! One file for each protocol, and one test for each promise.

mod descriptors;
mod futexes;
mod hand_off;
mod idling;
mod parking;

use std::sync::{Mutex, PoisonError};

use loom::thread::{Builder, JoinHandle};

use crate::stand_ins::kernel::Kernel;

/// Runs `model` under every schedule with at most so many preemptions, or `LOOM_MAX_PREEMPTIONS`.
fn explore(preemptions: usize, model: impl Fn() + Send + Sync + 'static) {
    /// The shipped files keep their tables in statics.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _alone = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    builder.check(move || {
        Kernel::boot();
        model();
    });
}

fn spawn<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    Builder::new().spawn(work).unwrap()
}

fn join<T>(thread: JoinHandle<T>) -> T {
    thread.join().unwrap()
}
