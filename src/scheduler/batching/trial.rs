//! Finds out whether cohorts pay, by now and then timing a short period of the other way.

use crate::sys::clock::MILLISECOND;

/// A period lasts for this much busy time and this many transfers.
const PERIOD: u64 = 2 * MILLISECOND;
const LEAST_TRANSFERS: u64 = 64;
/// Work that takes this long for those transfers has little to gain, and could not be judged.
const LONGEST_PERIOD: u64 = 10 * PERIOD;
/// Cohorts must save one part in this many, since they also delay replies and keep the monitor alert.
const MARGIN: u64 = 25;
/// With this many votes one way, the other is tried in one period of 256.
const MOST_VOTES: i8 = 4;

/// A worker's totals.
#[derive(Clone, Copy, Default)]
pub struct Progress {
    pub busy: u64,
    pub transfers: u64,
}

#[derive(Default)]
pub struct Trial {
    start: Progress,
    /// Cohorts are preferred unless it is negative.
    votes: i8,
    periods_since_try: u32,
    /// While the other way is tried: the nanoseconds that a transfer cost just before.
    cost_to_beat: Option<u64>,
    has_few_transfers: bool,
}

impl Trial {
    pub fn wants_cohorts(&self) -> bool {
        !self.has_few_transfers && (self.votes >= 0) != self.cost_to_beat.is_some()
    }

    /// Called between cohorts.
    pub fn review(&mut self, now: Progress) {
        let busy = now.busy.saturating_sub(self.start.busy);
        let transfers = now.transfers.wrapping_sub(self.start.transfers);
        let has_few_transfers = transfers < LEAST_TRANSFERS;
        if busy < if has_few_transfers { LONGEST_PERIOD } else { PERIOD } {
            return;
        }
        self.start = now;
        if core::mem::replace(&mut self.has_few_transfers, has_few_transfers) || has_few_transfers {
            self.cost_to_beat = None;
            return;
        }
        let (cost, used_cohorts) = (busy / transfers, self.wants_cohorts());
        if let Some(cost_to_beat) = self.cost_to_beat.take() {
            let (with, without) = if used_cohorts { (cost, cost_to_beat) } else { (cost_to_beat, cost) };
            self.vote(with + with / MARGIN < without);
            self.periods_since_try = 0;
            return;
        }
        self.periods_since_try += 1;
        if self.periods_since_try >= 1 << (2 * self.votes.unsigned_abs()) {
            self.cost_to_beat = Some(cost);
        }
    }

    /// A vote against the preference halves the count, so that a change in the work is followed soon.
    fn vote(&mut self, is_for_cohorts: bool) {
        let vote = if is_for_cohorts { 1 } else { -1 };
        self.votes = if self.votes * vote < 0 {
            self.votes / 2
        } else {
            (self.votes + vote).clamp(-MOST_VOTES, MOST_VOTES)
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs periods in which a transfer costs one amount without cohorts and another with. Counts those with.
    fn run(trial: &mut Trial, periods: u32, costs: [u64; 2]) -> usize {
        let period = |_: &u32| {
            let (used_cohorts, start) = (trial.wants_cohorts(), trial.start);
            let transfers = PERIOD / costs[usize::from(used_cohorts)];
            trial.review(Progress { busy: start.busy + PERIOD, transfers: start.transfers + transfers });
            used_cohorts
        };
        (0..periods).filter(period).count()
    }

    #[test]
    fn the_dearer_way_gets_under_a_hundredth_of_the_time() {
        assert!(run(&mut Trial::default(), 2000, [10_000, 6000]) > 1980);
        assert!(run(&mut Trial::default(), 2000, [5000, 4950]) < 20);
    }

    #[test]
    fn work_that_hardly_uses_sockets_gets_no_cohorts() {
        let mut trial = Trial::default();
        trial.review(Progress { busy: LONGEST_PERIOD, transfers: 3 });
        assert!(!trial.wants_cohorts());
        assert!(run(&mut trial, 100, [10_000, 6000]) > 90);
    }

    #[test]
    fn a_change_in_the_work_is_followed_within_a_second() {
        let mut trial = Trial::default();
        run(&mut trial, 2000, [5000, 5500]);
        run(&mut trial, 500, [10_000, 6000]);
        assert!(run(&mut trial, 100, [10_000, 6000]) > 95);
    }
}
