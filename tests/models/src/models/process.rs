//! A process with the whole shipped scheduler in it: workers, carriers and the monitor.
//!
//! The monitor's clock stands still unless a model moves it, so it hides no lost wake-up by stepping in.

use std::cell::Cell;

use super::{assert_went_both_ways, explore};
use crate::fiber::{Current, Fiber};
use crate::scheduler::{self, Carrier, Scheduler, Worker, placement};
use crate::stand_ins::kernel::Kernel;
use crate::stand_ins::leak;
use crate::sync::{Acquire, AtomicBool, AtomicU32, Relaxed, Release};
use crate::{io, wait};

#[derive(Clone, Copy)]
pub struct Process {
    pub scheduler: &'static Scheduler,
    /// The model's own thread. It is a member of the scheduler until the model is over.
    pub outsider: Current,
}

/// Explores `model`, starting from workers that are asleep. Afterwards every fiber must have ended.
/// The scheduler must then stop when its last member leaves, and no sooner, which takes the right
/// counts of members and of busy carriers. Starting and stopping run under one schedule.
pub fn run<T: Ord + Send + 'static>(
    workers: usize,
    preemptions: usize,
    model: impl Fn(Process) -> T + Send + Sync + 'static,
) -> Vec<T> {
    explore(preemptions, move || {
        loom::stop_exploring();
        let (kernel, scheduler, outsider) = (Kernel::get(), io::new_scheduler(workers), Fiber::of_thread());
        scheduler.start(leak(Carrier::default()), workers).unwrap();
        scheduler.workers().iter().for_each(Worker::wake);
        kernel.await_quiet();

        loom::explore();
        let result = model(Process { scheduler, outsider });
        kernel.await_quiet();
        loom::stop_exploring();

        assert!(kernel.fibers.borrow()[1..].iter().all(|fiber| fiber.has_ended.get()), "a fiber is lost");
        assert!(scheduler.workers().iter().all(Worker::is_idle), "a worker has no carrier");
        assert!(scheduler.is_in_use(), "the scheduler stopped while it had a member");
        scheduler.leave();
        kernel.await_quiet();
        assert!(!scheduler.is_in_use(), "the scheduler outlived its members");
        assert_eq!(Carrier::count(), 0, "a carrier outlived its scheduler");
        result
    })
}

/// A fiber calls `free_worker` while the monitor takes its worker, and then blocks its kernel thread.
/// The worker must be handed off once, and go on to run another fiber.
pub fn race_with_monitor(free_worker: fn(Current)) {
    let had_lost_it = run(1, 3, move |process| {
        let (latch, had_lost_it) = (Latch::new(), note(false));
        process.start(0, move |fiber| {
            process.hurry_monitor();
            had_lost_it.set(fiber.held_worker().is_none());
            free_worker(fiber);
            latch.block();
        });
        assert_eq!(process.steals_and_hand_offs(), (0, 1));
        process.prepare(|| process.start(0, move |_| latch.open()));
        had_lost_it.get()
    });
    assert_went_both_ways(had_lost_it);
}

impl Process {
    pub fn worker(self, index: usize) -> &'static Worker {
        &self.scheduler.workers()[index]
    }

    pub fn start(self, worker: usize, body: impl FnOnce(Current) + 'static) -> &'static Fiber {
        let fiber = Fiber::new(body);
        placement::start_on_worker(fiber, self.worker(worker), false, self.outsider);
        fiber
    }

    /// Waits until nothing more happens.
    pub fn settle(self) {
        Kernel::get().await_quiet();
    }

    /// Runs `setup` under one schedule, until nothing more happens.
    pub fn prepare<T>(self, setup: impl FnOnce() -> T) -> T {
        loom::stop_exploring();
        let result = setup();
        self.settle();
        loom::explore();
        result
    }

    /// Lets the monitor look at the workers twice more, which is enough to take one from a fiber.
    pub fn hurry_monitor(self) {
        Kernel::get().timeouts.set(1);
        Kernel::get().wake_timed();
    }

    /// The totals of all workers' steals and hand-offs, once nothing more happens.
    pub fn steals_and_hand_offs(self) -> (u64, u64) {
        self.settle();
        self.scheduler.workers().iter().fold((0, 0), |(steals, hand_offs), Worker { counters, .. }| {
            (steals + counters.steals.load(Relaxed), hand_offs + counters.hand_offs.load(Relaxed))
        })
    }
}

/// Something that a fiber parks for.
#[derive(Clone, Copy)]
pub struct Flag(&'static AtomicBool);

impl Flag {
    pub fn new() -> Self {
        Self(leak(AtomicBool::new(false)))
    }

    pub fn wait(self, fiber: Current) {
        assert_eq!(wait::until(fiber, None, || self.0.load(Acquire)), Ok(()));
    }

    pub fn raise(self, fiber: &'static Fiber, by: Option<Current>) {
        self.0.store(true, Release);
        scheduler::wake(fiber, by);
    }
}

/// Something that a fiber blocks its kernel thread for, unseen by the scheduler.
#[derive(Clone, Copy)]
pub struct Latch(&'static AtomicU32);

impl Latch {
    pub fn new() -> Self {
        Self(leak(AtomicU32::new(0)))
    }

    pub fn block(self) {
        Kernel::get().take_event(self.0);
    }

    pub fn open(self) {
        Kernel::get().post_event(self.0);
    }
}

/// A note that loom does not schedule.
pub fn note<T>(value: T) -> &'static Cell<T> {
    leak(Cell::new(value))
}
