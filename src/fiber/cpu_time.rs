//! A fiber's CPU clock.
//!
//! A run on a worker is short, and is timed with the tick counter. A run off the worker may block or
//! be preempted, so it is timed with the carrier's own CPU clock.

use core::mem::offset_of;

use crate::sync::{AtomicBool, AtomicU64, Relaxed, bump};
use crate::sys::clock;

static IS_WATCHED: AtomicBool = AtomicBool::new(false);

#[repr(C)]
pub struct CpuTime {
    /// The ticks at the last switch, in or out.
    switched_at: AtomicU64,
    /// The nanoseconds of all finished runs.
    used: AtomicU64,
    /// While it runs without a worker: the carrier's CPU clock at the start of the run, made odd. Otherwise 0.
    carrier_clock: AtomicU64,
    /// The ticks at its last system call while bound, when no switch tells how long it has waited.
    called_at: AtomicU64,
    /// The highest reading given out, since the two ways of timing may disagree.
    reported: AtomicU64,
}

impl CpuTime {
    pub(crate) const SWITCHED_AT: usize = offset_of!(Self, switched_at);
    pub(crate) const USED: usize = offset_of!(Self, used);
    pub(crate) const CARRIER_CLOCK: usize = offset_of!(Self, carrier_clock);
    pub(crate) const CALLED_AT: usize = offset_of!(Self, called_at);

    #[inline]
    pub(super) fn reset(&self) {
        let Self { switched_at, used, carrier_clock, called_at, reported } = self;
        for counter in [switched_at, used, carrier_clock, called_at, reported] {
            counter.store(0, Relaxed);
        }
    }

    #[inline]
    pub fn switched_at(&self) -> u64 {
        self.switched_at.load(Relaxed)
    }

    /// The nanoseconds of all finished runs.
    #[inline]
    pub fn used(&self) -> u64 {
        self.used.load(Relaxed)
    }

    pub fn note_call(&self) {
        self.called_at.store(clock::ticks(), Relaxed);
    }

    #[inline]
    pub fn start_run(&self, ticks: u64) {
        self.switched_at.store(ticks, Relaxed);
        self.stop_following();
    }

    #[inline]
    pub fn stop_following(&self) {
        self.carrier_clock.store(0, Relaxed);
    }

    /// From now on the run is timed by the carrier's clock, which stood at `at_start` when it began.
    pub fn follow_carrier(&self, at_start: u64) {
        self.carrier_clock.store(at_start | 1, Relaxed);
    }

    pub fn follows_carrier(&self) -> bool {
        self.carrier_clock.load(Relaxed) != 0
    }

    /// The nanoseconds of the current run. `carrier` is its kernel thread, if it may be off the worker.
    #[inline]
    pub fn current_run(&self, ticks: u64, carrier: Option<i32>) -> u64 {
        match (carrier, self.carrier_clock.load(Relaxed)) {
            (Some(tid), at_start @ 1..) => clock::cpu_time(Some(tid)).unwrap_or(0).saturating_sub(at_start),
            _ => clock::between(self.switched_at.load(Relaxed), ticks),
        }
    }

    #[inline]
    pub fn end_run(&self, ticks: u64, nanoseconds: u64) {
        self.switched_at.store(ticks, Relaxed);
        bump(&self.used, nanoseconds);
    }

    /// Whether the program has ever read a thread's CPU clock.
    #[inline]
    pub fn is_watched() -> bool {
        IS_WATCHED.load(Relaxed)
    }

    /// The clock's reading. `carrier` is the kernel thread that is running the fiber, if any.
    pub fn read(&self, carrier: Option<i32>) -> u64 {
        IS_WATCHED.store(true, Relaxed);
        let used = self.used.load(Relaxed);
        let total = used + carrier.map_or(0, |_| self.current_run(clock::ticks(), carrier));
        total.max(self.reported.fetch_max(total, Relaxed))
    }

    /// Makes the clock that of the calling kernel thread.
    pub fn adopt_kernel_thread(&self) {
        self.reset();
        self.start_run(clock::ticks());
        self.follow_carrier(0);
    }
}
