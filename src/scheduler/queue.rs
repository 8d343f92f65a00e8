//! The order in which one worker runs its fibers.

use alloc::collections::VecDeque;

use crate::fiber::Fiber;
use crate::scheduler::batching::Cohort;

/// How many fibers in a row may jump the queue.
pub(super) const MOST_JUMPS: u32 = 32;
pub(super) const MOST_STOLEN: usize = 128;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Position {
    /// For the partner in a lock or a condition, whose data is still in the cache.
    Next,
    Last,
}

#[derive(Default)]
pub struct RunQueue {
    next: Option<&'static Fiber>,
    jumps: u32,
    ready: VecDeque<&'static Fiber>,
    pub cohort: Cohort,
    tied: VecDeque<&'static Fiber>,
    /// Stays set while a tied fiber runs on without the worker, so that the other tied ones wait for it.
    tied_is_running: bool,
    /// Tied and untied fibers alternate.
    tied_went_last: bool,
}

impl RunQueue {
    #[inline(always)]
    pub fn push(&mut self, fiber: &'static Fiber, position: Position) {
        if fiber.is_tied() {
            self.tied.push_back(fiber);
        } else if position == Position::Last {
            self.ready.push_back(fiber);
        } else if let Some(displaced) = self.next.replace(fiber) {
            self.ready.push_back(displaced);
        }
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Option<&'static Fiber> {
        if self.has_tied() && !(self.tied_went_last && self.stealable() != 0) {
            (self.tied_is_running, self.tied_went_last) = (true, true);
            return self.tied.pop_front();
        }
        self.tied_went_last = false;
        if let Some(next) = self.next.take() {
            if self.jumps < MOST_JUMPS && !self.cohort.is_overdue {
                self.jumps += 1;
                return Some(next);
            }
            self.ready.push_back(next);
        }
        self.jumps = 0;
        if self.cohort.is_empty() { self.ready.pop_front() } else { self.pop_for_cohort() }
    }

    fn pop_for_cohort(&mut self) -> Option<&'static Fiber> {
        self.cohort.vacancies = self.cohort.vacancies.min(self.ready.len());
        if self.cohort.vacancies == 0 {
            return self.cohort.pop();
        }
        self.cohort.vacancies -= 1;
        self.ready.pop_front()
    }

    /// Ends a run on the worker, and queues its fiber again if that yielded.
    #[inline]
    pub fn take_back(&mut self, yielded: Option<&'static Fiber>, was_tied: bool) {
        if was_tied {
            self.end_tied_run();
        }
        if let Some(fiber) = yielded {
            self.push(fiber, Position::Last);
        }
    }

    pub fn end_tied_run(&mut self) {
        self.tied_is_running = false;
    }

    #[inline]
    fn has_tied(&self) -> bool {
        !self.tied.is_empty() && !self.tied_is_running
    }

    #[inline]
    pub fn stealable(&self) -> usize {
        self.ready.len() + self.cohort.len() + usize::from(self.next.is_some())
    }

    #[inline]
    pub fn runnable(&self) -> usize {
        self.stealable() + if self.tied_is_running { 0 } else { self.tied.len() }
    }

    /// The fiber `ahead` places from the front.
    #[inline]
    pub fn peek(&self, ahead: usize) -> Option<&'static Fiber> {
        if self.cohort.is_empty() || self.cohort.vacancies != 0 {
            self.ready.get(ahead).copied()
        } else {
            self.cohort.peek(ahead)
        }
    }

    /// Removes half of the fibers that may run anywhere, but no more than `most`, oldest first.
    pub fn steal(&mut self, most: usize) -> impl Iterator<Item = &'static Fiber> {
        let count = self.stealable().div_ceil(2).min(most).min(MOST_STOLEN);
        (0..count).filter_map(|_| {
            self.ready.pop_front().or_else(|| self.cohort.release()).or_else(|| self.next.take())
        })
    }

    /// False if it is not here.
    pub fn remove(&mut self, fiber: &Fiber) -> bool {
        let is_it = |other: &&Fiber| core::ptr::eq(*other, fiber);
        let from = |list: &mut VecDeque<&Fiber>| {
            list.iter().position(is_it).and_then(|index| list.remove(index)).is_some()
        };
        self.next.take_if(|next| is_it(next)).is_some()
            || from(&mut self.ready)
            || from(&mut self.tied)
            || self.cohort.lists().any(from)
    }

    /// Gives back the memory of a burst.
    pub fn shrink(&mut self) {
        self.ready.shrink_to(1024);
    }
}
