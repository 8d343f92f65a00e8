//! What one thread has used, put together from the counters of the kernel threads that it runs on.

use core::mem::replace;

/// What the kernel counts for each of its threads. Times are in nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counter {
    SystemTime,
    MinorFaults,
    MajorFaults,
    BlocksIn,
    BlocksOut,
    Waits,
    Preemptions,
    QueueTime,
    Runs,
}

const COUNTERS: usize = Counter::Runs as usize + 1;

/// The kernel thread that a reading comes from.
#[derive(Clone, Copy)]
pub enum Source {
    /// One that has never run another fiber, so all that it has counted is this one's.
    Own,
    /// The one that the present run is on. It is estimated to have spent this long in the kernel during the run.
    Borrowed { system_time: u64 },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Times {
    pub user: u64,
    pub system: u64,
}

#[derive(Default)]
pub struct Ledger {
    own: [u64; COUNTERS],
    borrowed: [u64; COUNTERS],
    /// The latest readings from the borrowed kernel thread of the latest run.
    readings: [Option<u64>; COUNTERS],
    reported: Times,
    /// The kernel's counters are read at both ends of each run.
    pub(super) is_exact: bool,
    pub(super) started_at: Option<u64>,
}

impl Ledger {
    pub fn get(&self, counter: Counter) -> u64 {
        self.own[counter as usize] + self.borrowed[counter as usize]
    }

    pub(super) fn add(&mut self, counter: Counter, amount: u64) {
        self.borrowed[counter as usize] += amount;
    }

    /// Takes a reading of the kernel's, which may be older or coarser than the last.
    pub fn note(&mut self, source: Source, counter: Counter, value: u64) {
        let index = counter as usize;
        match (source, &mut self.readings[index]) {
            (Source::Own, _) => self.own[index] = self.own[index].max(value),
            (_, Some(last)) => self.borrowed[index] += value.saturating_sub(replace(last, value.max(*last))),
            (Source::Borrowed { system_time }, first) => {
                *first = Some(value);
                self.add(counter, if counter == Counter::SystemTime { system_time } else { 0 });
            }
        }
    }

    /// The next run may be on another kernel thread, and others may have run on this one.
    pub(super) fn forget_readings(&mut self) {
        self.readings = [None; COUNTERS];
    }

    /// An estimate counts only where no reading does.
    fn unmeasured(&self, system_time: u64) -> u64 {
        if self.readings[Counter::SystemTime as usize].is_some() { 0 } else { system_time }
    }

    pub(super) fn add_estimate(&mut self, system_time: u64) {
        self.add(Counter::SystemTime, self.unmeasured(system_time));
    }

    /// Splits the thread's CPU time so that neither part ever falls. `estimate` is the present run's system time.
    pub fn split(&mut self, total: u64, estimate: u64) -> Times {
        let Times { user, system } = self.reported;
        let total = total.max(user + system);
        let system = (self.get(Counter::SystemTime) + self.unmeasured(estimate)).clamp(system, total - user);
        self.reported = Times { user: total - system, system };
        self.reported
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Counter::*;
    use super::*;
    use crate::testing::seeded;

    const BORROWED: Source = Source::Borrowed { system_time: 7 };

    #[test]
    fn only_what_a_borrowed_thread_counts_during_a_run_is_added() {
        let mut ledger = Ledger::default();
        for readings in [[100, 103, 101, 104], [5000, 5000, 5001, 5002]] {
            ledger.forget_readings();
            readings.into_iter().for_each(|value| ledger.note(BORROWED, MinorFaults, value));
        }
        assert_eq!(ledger.get(MinorFaults), 6);
        ledger.note(Source::Own, MinorFaults, 30);
        ledger.note(Source::Own, MinorFaults, 20);
        assert_eq!(ledger.get(MinorFaults), 36);
    }

    #[test]
    fn a_reading_takes_over_from_the_estimate() {
        let mut ledger = Ledger::default();
        assert_eq!(ledger.split(100, 7), Times { user: 93, system: 7 });
        ledger.note(BORROWED, SystemTime, 1000);
        ledger.note(BORROWED, SystemTime, 1010);
        ledger.add_estimate(50);
        assert_eq!(ledger.split(200, 50), Times { user: 183, system: 17 });
    }

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn the_parts_make_the_total_and_never_fall(
            steps in prop::collection::vec((0..100u64, 0..200u64, 0..200u64), 0..20),
        ) {
            let (mut ledger, mut total, mut last) = (Ledger::default(), 0, Times::default());
            for (ran, sampled, estimate) in steps {
                total += ran;
                ledger.add_estimate(sampled);
                let times = ledger.split(total, estimate);
                prop_assert_eq!(times.user + times.system, total);
                prop_assert!(times.user >= last.user && times.system >= last.system);
                last = times;
            }
        }
    }
}
