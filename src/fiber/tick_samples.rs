//! Estimates the system time of runs without a worker, from the kernel's own tick.

use crate::sync::{AtomicU64, Relaxed, bump};
use crate::sys::clock::{self, MILLISECOND};

/// Where the kernel's tick has found one kernel thread since a mark: in the kernel, or in user code.
#[derive(Default)]
pub struct TickSamples {
    all: AtomicU64,
    user: AtomicU64,
    /// The length of the runs since the last one that was charged.
    uncharged: AtomicU64,
}

impl TickSamples {
    fn read(tid: i32) -> [u64; 2] {
        const ALL_OF_THREAD: i32 = 4;
        const USER_OF_THREAD: i32 = 5;
        [ALL_OF_THREAD, USER_OF_THREAD].map(|kind| clock::ask_kernel(!tid << 3 | kind).unwrap_or(0))
    }

    /// For a new kernel thread.
    pub fn clear(&self) {
        self.mark_at([0; 2]);
        self.uncharged.store(0, Relaxed);
    }

    pub fn mark(&self, tid: i32) {
        self.mark_at(Self::read(tid));
    }

    fn mark_at(&self, [all, user]: [u64; 2]) {
        self.all.store(all, Relaxed);
        self.user.store(user, Relaxed);
    }

    /// The kernel's share of `nanoseconds`, or 0 if no tick has come.
    fn share(&self, [all, user]: [u64; 2], nanoseconds: u64) -> u64 {
        let all = all.saturating_sub(self.all.load(Relaxed));
        let system = all.saturating_sub(user.saturating_sub(self.user.load(Relaxed)));
        (u128::from(nanoseconds) * u128::from(system)).checked_div(all.into()).unwrap_or(0) as u64
    }

    /// The system time of a run that has lasted this long so far.
    pub fn system_time(&self, tid: i32, run: u64) -> u64 {
        self.share(Self::read(tid), run)
    }

    /// The system time to charge for a run that has ended. As with the tick itself, most short runs get none,
    /// and now and then one gets that of several.
    pub fn end_run(&self, tid: i32, run: u64) -> u64 {
        const WORTH_ASKING: u64 = 10 * MILLISECOND;
        bump(&self.uncharged, run);
        if self.uncharged.load(Relaxed) < WORTH_ASKING {
            return 0;
        }
        let now = Self::read(tid);
        let share = self.share(now, self.uncharged.swap(0, Relaxed));
        self.mark_at(now);
        share
    }
}
