//! Parking and waking as `src/scheduler/park.rs` does them, without the switch of stacks.

use super::fiber::{Fiber, Flag};
use super::sys::{self, clock::Deadline};
use crate::park_state::Woken;

pub struct Worker(u8);

pub static WORKER: Worker = Worker(0);

/// A deadline's timer is a thread of the model's.
pub fn park(fiber: &Fiber, _: Option<Deadline>) {
    if fiber.is(Flag::Bound) {
        if let Some((word, value)) = fiber.park.try_sleep() {
            sys::sleep_on(word, value, None);
        }
    } else if fiber.park.try_park() {
        fiber.run_queue.1.recv().unwrap();
    }
    fiber.park.consume();
}

pub fn wake(fiber: &Fiber, _: Option<&Fiber>) {
    match fiber.park.wake() {
        Woken::Schedule => fiber.run_queue.0.send(()).unwrap(),
        Woken::Rouse => sys::wake_sleeper(fiber.park.word()),
        Woken::Nothing => {}
    }
}

/// Only fibers wait in the models.
#[derive(Clone, Copy)]
pub enum Target {
    Fiber(&'static Fiber),
    Call,
}

impl Target {
    pub fn wake(self, by: Option<&Fiber>) {
        if let Self::Fiber(fiber) = self {
            wake(fiber, by);
        }
    }

    pub fn wake_from_worker(self, _: &Worker) {
        self.wake(None);
    }
}
