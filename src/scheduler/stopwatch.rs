//! Times the runs on one carrier.
//!
//! Reading the tick counter is a tenth of a switch. So while runs are very short, only one in several
//! is timed, and the others are taken to be as long. That ends once the program reads a CPU clock.

use super::Carrier;
use crate::fiber::{CpuTime, Fiber};
use crate::sys::clock::{self, MICROSECOND};

const VERY_SHORT: u64 = MICROSECOND;
/// One less than a prime, so that fibers that take turns are all timed sooner or later.
const UNTIMED_RUNS: u32 = 6;

pub struct Stopwatch {
    /// The ticks at the last reading.
    pub now: u64,
    untimed: u32,
    may_skip: u32,
    typical: u64,
}

impl Stopwatch {
    pub fn start() -> Self {
        Self { now: clock::ticks(), untimed: 0, may_skip: 0, typical: 0 }
    }

    /// Has the next run timed. A cohort's runs differ too much for one to stand for the next.
    #[inline]
    pub fn time_next(&mut self) {
        self.may_skip = 0;
    }

    /// Charges the fiber for the run that has just ended, and returns its nanoseconds.
    /// `off_worker` is the carrier's kernel thread, if the fiber had lost its worker.
    #[inline]
    pub fn lap(&mut self, fiber: &Fiber, off_worker: Option<i32>) -> u64 {
        let run = if off_worker.is_none() && self.untimed < self.may_skip {
            self.untimed += 1;
            self.typical
        } else {
            self.read(fiber, off_worker)
        };
        fiber.cpu.end_run(self.now, run);
        fiber.set_last_run(run);
        run
    }

    #[inline]
    fn read(&mut self, fiber: &Fiber, off_worker: Option<i32>) -> u64 {
        let (earlier, untimed) =
            (core::mem::replace(&mut self.now, clock::ticks()), core::mem::take(&mut self.untimed));
        if off_worker.is_some() {
            return end_run_off_worker(fiber, fiber.cpu.current_run(self.now, off_worker));
        }
        let elapsed = clock::between(earlier, self.now);
        self.typical = if untimed == 0 { elapsed } else { elapsed / u64::from(UNTIMED_RUNS + 1) };
        self.may_skip = if self.typical < VERY_SHORT && !CpuTime::is_watched() { UNTIMED_RUNS } else { 0 };
        self.typical
    }
}

/// The monitor samples only the runs on a worker. For the others there is the kernel's own tick.
#[inline(never)]
fn end_run_off_worker(fiber: &Fiber, run: u64) -> u64 {
    if let Some(carrier) = fiber.borrowed_carrier() {
        fiber.usage.add_system_time(carrier.samples.end_run(carrier.tid(), run));
    }
    run
}

impl Fiber {
    /// The carrier of its latest run, unless that has never run another fiber.
    fn borrowed_carrier(&self) -> Option<&'static Carrier> {
        self.scheduling.carrier.get().filter(|carrier| carrier.tid() != self.id())
    }

    /// The system time of its present run, if that is off the worker and on a borrowed carrier. An estimate.
    pub fn system_time_of_run(&self) -> u64 {
        let tid = self.running_on().filter(|_| self.cpu.follows_carrier());
        tid.zip(self.borrowed_carrier()).map_or(0, |(tid, carrier)| {
            carrier.samples.system_time(tid, self.cpu.current_run(clock::ticks(), Some(tid)))
        })
    }
}
