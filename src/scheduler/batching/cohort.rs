//! The fibers of one worker that are taken through their calls together.

use alloc::collections::VecDeque;

use crate::fiber::{Fiber, Stage};

/// Its members are ready fibers like any other, and part of the run queue.
#[derive(Default)]
pub struct Cohort {
    /// For each `Stage`, the members that run it next.
    waiting: [VecDeque<&'static Fiber>; 2],
    /// The members at this stage run until none is left.
    stage: Stage,
    /// How many more fibers run from the ready queue before the members go on.
    pub vacancies: usize,
    /// Its calls now go before all else, since they may be replies.
    pub is_overdue: bool,
    /// Since they were last taken: the runs of calls back to back, and the calls in them.
    pub batches: u64,
    pub calls: u64,
}

impl Cohort {
    #[inline]
    pub fn len(&self) -> usize {
        self.waiting[0].len() + self.waiting[1].len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn push(&mut self, fiber: &'static Fiber, stage: Stage) {
        self.waiting[stage as usize].push_back(fiber);
    }

    pub fn pop(&mut self) -> Option<&'static Fiber> {
        let [has_program, has_calls] = self.waiting.each_ref().map(|waiting| !waiting.is_empty());
        if !has_calls {
            self.stage = Stage::Program;
        } else if self.stage == Stage::Program && (!has_program || self.is_overdue) {
            self.stage = Stage::Call;
            self.batches += 1;
        }
        self.calls += u64::from(self.stage == Stage::Call);
        self.waiting[self.stage as usize].pop_front()
    }

    pub fn peek(&self, ahead: usize) -> Option<&'static Fiber> {
        self.waiting[self.stage as usize].get(ahead).copied()
    }

    /// Takes a member away for good.
    pub fn release(&mut self) -> Option<&'static Fiber> {
        self.waiting.iter_mut().rev().find_map(VecDeque::pop_front)
    }

    pub fn lists(&mut self) -> impl Iterator<Item = &mut VecDeque<&'static Fiber>> {
        self.waiting.iter_mut()
    }
}
