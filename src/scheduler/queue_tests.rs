//! Tests of `RunQueue`. They are not in its file because the loom models compile that with other fibers.

use std::iter::from_fn;
use std::sync::LazyLock;

use proptest::prelude::*;

use super::queue::Position::{Last, Next};
use super::queue::{MOST_JUMPS, MOST_STOLEN, Position, RunQueue};
use crate::fiber::{Fiber, Stage};
use crate::testing::seeded;

/// Fibers are known by their index. Those from this one on are tied.
const TIED: usize = 1000;

static FIBERS: LazyLock<&[Fiber]> = LazyLock::new(|| {
    // SAFETY: zeros are a fiber.
    let fibers: Vec<Fiber> = (0..2 * TIED).map(|_| unsafe { core::mem::zeroed() }).collect();
    for fiber in &fibers[TIED..] {
        fiber.tie_for_test();
    }
    fibers.leak()
});

fn index(fiber: &Fiber) -> usize {
    (core::ptr::from_ref(fiber).addr() - FIBERS.as_ptr().addr()) / size_of::<Fiber>()
}

fn queue_of(pushes: impl IntoIterator<Item = (usize, Position)>) -> RunQueue {
    let mut queue = RunQueue::default();
    for (fiber, position) in pushes {
        queue.push(&FIBERS[fiber], position);
    }
    queue
}

/// Runs each fiber to its end, as a worker would, and returns the order.
fn drain(queue: &mut RunQueue) -> Vec<usize> {
    from_fn(|| queue.pop().inspect(|fiber| queue.take_back(None, fiber.is_tied()))).map(index).collect()
}

#[test]
fn the_next_slot_goes_first_and_whoever_loses_it_goes_last() {
    assert_eq!(
        drain(&mut queue_of([(0, Last), (1, Next), (2, Last), (3, Next), (4, Last)])),
        [3, 0, 2, 1, 4]
    );
}

#[test]
fn partners_that_keep_waking_each_other_starve_nobody() {
    let mut queue = queue_of([(0, Last), (1, Last)]);
    let mut partners = 2..;
    for waiting in [0, 1] {
        for partner in partners.by_ref().take(MOST_JUMPS as usize) {
            queue.push(&FIBERS[partner], Next);
            assert_eq!(queue.pop().map(index), Some(partner));
        }
        queue.push(&FIBERS[500 + waiting], Next);
        assert_eq!(queue.pop().map(index), Some(waiting));
    }
    assert_eq!(drain(&mut queue), [500, 501]);
}

#[test]
fn tied_and_untied_fibers_alternate() {
    let pushes = [(0, Last), (1, Last), (TIED, Last), (TIED + 1, Next), (TIED + 2, Last), (TIED + 3, Last)];
    assert_eq!(drain(&mut queue_of(pushes)), [TIED, 0, TIED + 1, 1, TIED + 2, TIED + 3]);
}

#[test]
fn a_tied_fiber_waits_for_the_one_that_is_running() {
    let mut queue = queue_of([(TIED, Last), (TIED + 1, Last), (0, Last)]);
    assert_eq!(queue.pop().map(index), Some(TIED));
    assert_eq!(drain(&mut queue), [0]);
    queue.take_back(Some(&FIBERS[TIED]), true);
    assert_eq!(drain(&mut queue), [TIED + 1, TIED]);
}

#[test]
fn one_theft_from_a_long_queue_is_bounded() {
    let mut queue = queue_of((0..TIED).map(|fiber| (fiber, Last)));
    assert!(queue.steal(usize::MAX).map(index).eq(0..MOST_STOLEN));
    queue.shrink();
    assert!(drain(&mut queue).into_iter().eq(MOST_STOLEN..TIED));
}

/// Fibers 0 and 2 are about to call, and 1 and 3 have returned. Fibers 4 to 6 are ready.
fn queue_with_cohort() -> RunQueue {
    let mut queue = queue_of((4..7).map(|fiber| (fiber, Last)));
    for (fiber, stage) in [Stage::Call, Stage::Program].into_iter().cycle().take(4).enumerate() {
        queue.cohort.push(&FIBERS[fiber], stage);
    }
    queue
}

#[test]
fn a_cohort_fills_its_vacancies_and_then_runs_like_work_together() {
    let mut queue = queue_with_cohort();
    queue.cohort.vacancies = 1;
    assert_eq!(drain(&mut queue), [4, 1, 3, 0, 2, 5, 6]);
    assert_eq!((queue.cohort.batches, queue.cohort.calls), (1, 2));
}

#[test]
fn an_overdue_cohort_makes_its_calls_first() {
    let mut queue = queue_with_cohort();
    queue.cohort.is_overdue = true;
    queue.push(&FIBERS[7], Next);
    assert_eq!(drain(&mut queue), [0, 2, 1, 3, 4, 5, 6, 7]);
}

#[test]
fn members_can_be_stolen_or_removed() {
    let mut queue = queue_with_cohort();
    assert!(queue.steal(usize::MAX).map(index).eq([4, 5, 6, 0]));
    assert!(queue.remove(&FIBERS[3]));
    assert_eq!((queue.runnable(), drain(&mut queue)), (2, vec![1, 2]));
}

#[derive(Clone, Debug)]
enum Step {
    Push { is_tied: bool, is_next: bool },
    Pop,
    EndTiedRun,
    Steal(usize),
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        6 => (prop::bool::weighted(0.25), any::<bool>()).prop_map(|(is_tied, is_next)| Step::Push { is_tied, is_next }),
        3 => Just(Step::Pop),
        1 => Just(Step::EndTiedRun),
        1 => (0..6usize).prop_map(Step::Steal),
    ]
}

/// One list, oldest first, of which one member may be favoured.
#[derive(Default)]
struct Model {
    waiting: Vec<usize>,
    favoured: Option<usize>,
    jumps: u32,
    tied_is_running: bool,
    last_was_tied: bool,
}

impl Model {
    /// In the order in which a thief takes them.
    fn untied(&self) -> Vec<usize> {
        self.waiting.iter().copied().filter(|&fiber| fiber < TIED).chain(self.favoured).collect()
    }

    fn remove(&mut self, fiber: usize) {
        self.waiting.retain(|&other| other != fiber);
        self.favoured.take_if(|other| *other == fiber);
    }

    fn push(&mut self, fiber: usize, is_next: bool) {
        let last = if is_next && fiber < TIED { self.favoured.replace(fiber) } else { Some(fiber) };
        self.waiting.extend(last);
    }

    fn pop(&mut self) -> Option<usize> {
        let tied = self.waiting.iter().copied().find(|&fiber| fiber >= TIED && !self.tied_is_running);
        self.last_was_tied = tied.is_some() && (!self.last_was_tied || self.untied().is_empty());
        let chosen = if self.last_was_tied {
            self.tied_is_running = true;
            tied
        } else if self.favoured.is_some() && self.jumps < MOST_JUMPS {
            self.jumps += 1;
            self.favoured
        } else {
            self.jumps = 0;
            self.waiting.extend(self.favoured.take());
            self.untied().first().copied()
        }?;
        self.remove(chosen);
        Some(chosen)
    }
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn every_fiber_leaves_once_and_in_the_models_order(steps in prop::collection::vec(step(), 0..200)) {
        let (mut queue, mut model) = (RunQueue::default(), Model::default());
        let (mut pushed, mut left) = (Vec::new(), Vec::new());
        for step in steps {
            match step {
                Step::Push { is_tied, is_next } => {
                    let fiber = pushed.len() + if is_tied { TIED } else { 0 };
                    queue.push(&FIBERS[fiber], if is_next { Next } else { Last });
                    model.push(fiber, is_next);
                    pushed.push(fiber);
                }
                Step::Pop => {
                    let popped = queue.pop().map(index);
                    prop_assert_eq!(popped, model.pop());
                    left.extend(popped);
                }
                Step::EndTiedRun => {
                    queue.end_tied_run();
                    model.tied_is_running = false;
                }
                Step::Steal(most) => {
                    let stolen: Vec<_> = queue.steal(most).map(index).collect();
                    let untied = model.untied();
                    prop_assert_eq!(&stolen, &untied[..untied.len().div_ceil(2).min(most)]);
                    for fiber in stolen {
                        model.remove(fiber);
                        left.push(fiber);
                    }
                }
            }
            let (untied, all) = (model.untied(), pushed.len() - left.len());
            prop_assert_eq!(queue.stealable(), untied.len());
            prop_assert_eq!(queue.runnable(), if model.tied_is_running { untied.len() } else { all });
            prop_assert_eq!(queue.peek(1).map(index), untied.get(1).copied().filter(|&fiber| Some(fiber) != model.favoured));
        }
        queue.end_tied_run();
        left.extend(drain(&mut queue));
        left.sort_unstable();
        pushed.sort_unstable();
        prop_assert_eq!(left, pushed);
    }
}
