//! Deadlines in nanoseconds, each on the clock that was asked for.

use alloc::collections::BTreeMap;

use crate::sys::clock::{Clock, Deadline};

/// Names one timer, for `cancel`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimerId {
    pub deadline: Deadline,
    sequence: u64,
}

/// Timers with equal deadlines expire in the order in which they were added.
pub struct TimerManager<T> {
    /// One for each `Clock`, since setting the time moves only one of them.
    queues: [BTreeMap<(u64, u64), T>; 2],
    added: u64,
}

impl<T> Default for TimerManager<T> {
    fn default() -> Self {
        Self { queues: Default::default(), added: 0 }
    }
}

impl<T> TimerManager<T> {
    /// Also returns whether the timer is now the first on its clock.
    pub fn add(&mut self, deadline: Deadline, value: T) -> (TimerId, bool) {
        self.added += 1;
        let queue = &mut self.queues[deadline.clock as usize];
        let is_first = queue.first_key_value().is_none_or(|(first, _)| deadline.at < first.0);
        queue.insert((deadline.at, self.added), value);
        (TimerId { deadline, sequence: self.added }, is_first)
    }

    /// `None` if it has expired.
    pub fn cancel(&mut self, id: TimerId) -> Option<T> {
        self.queues[id.deadline.clock as usize].remove(&(id.deadline.at, id.sequence))
    }

    pub fn len(&self) -> usize {
        self.queues.iter().map(BTreeMap::len).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Removes the timers that are due, earliest first. `now` is asked only about clocks in use.
    pub fn expire(&mut self, now: impl Fn(Clock) -> u64, mut expired: impl FnMut(T)) {
        for clock in [Clock::Monotonic, Clock::Realtime] {
            let queue = &mut self.queues[clock as usize];
            if queue.is_empty() {
                continue;
            }
            let now = now(clock);
            while let Some(first) = queue.first_entry().filter(|first| first.key().0 <= now) {
                expired(first.remove());
            }
        }
    }

    /// The monotonic time of the next expiry, as the clocks stand.
    pub fn next(&self, now: impl Fn(Clock) -> u64) -> Option<u64> {
        let first = |clock: Clock| self.queues[clock as usize].first_key_value().map(|(key, _)| key.0);
        let realtime = first(Clock::Realtime).map(|at| {
            let remaining = at.saturating_sub(now(Clock::Realtime));
            now(Clock::Monotonic).saturating_add(remaining)
        });
        first(Clock::Monotonic).into_iter().chain(realtime).min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(clock: Clock, at: u64) -> Deadline {
        Deadline { clock, at }
    }

    fn clocks(monotonic: u64, realtime: u64) -> impl Fn(Clock) -> u64 {
        move |clock| if clock == Clock::Monotonic { monotonic } else { realtime }
    }

    #[test]
    fn expires_in_order_and_not_a_nanosecond_early() {
        let mut timers = TimerManager::default();
        let ids = [(30, 'c'), (10, 'a'), (10, 'b'), (20, 'x'), (31, 'd')]
            .map(|(time, name)| timers.add(at(Clock::Monotonic, time), name));
        assert_eq!(ids.map(|(_, is_first)| is_first), [true, true, false, false, false]);
        assert_eq!(timers.cancel(ids[3].0), Some('x'));
        let mut fired = String::new();
        timers.expire(clocks(30, 0), |name| fired.push(name));
        assert_eq!(fired, "abc");
        assert_eq!(timers.cancel(ids[0].0), None);
        assert_eq!(timers.next(clocks(30, 0)), Some(31));
    }

    #[test]
    fn setting_the_time_moves_only_realtime_timers() {
        let mut timers = TimerManager::default();
        timers.add(at(Clock::Monotonic, 100), 'm');
        timers.add(at(Clock::Realtime, 5000), 'r');
        assert_eq!(timers.next(clocks(10, 1000)), Some(100));
        assert_eq!(timers.next(clocks(10, 4990)), Some(20));
    }
}
