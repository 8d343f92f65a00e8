//! A queue of tasks, and the runners that serve it.
//!
//! While a task is queued, one runner is *summoned*: it has been woken and has not yet looked. It sits
//! in a run queue, and so it runs just when the working runner parks or loses its worker, or when
//! another worker is idle and steals it. Until then tasks follow each other with no switch.

use std::collections::VecDeque;

use runtime::fiber::{Current, Fiber};
use runtime::scheduler::{self, Worker};
use runtime::sync::{AtomicRef, Mutex};
use runtime::sys::Result;

use super::Callback;
use super::fair_lock::FairLock;
use super::manager::Manager;

#[derive(Clone, Copy)]
pub enum Task {
    Call(Callback),
    Event(u64),
    Timer(u64),
    Channel(u64),
}

/// Where a call comes from, which decides the worker of a runner that it wakes.
#[derive(Clone, Copy)]
pub enum Origin {
    Fiber(Current),
    Notice(Option<&'static Worker>),
}

#[derive(Default)]
pub struct Queue {
    pub tasks: VecDeque<Task>,
    pub idle: Vec<&'static Fiber>,
    pub is_summoned: bool,
    pub working: usize,
    /// How many tasks have been started.
    pub started: u64,
    /// It counts as one piece of its manager's work.
    pub is_busy: bool,
    pub is_closed: bool,
}

pub struct Lane {
    pub manager: AtomicRef<Manager>,
    /// The worker that its tasks are tied to.
    pub index: Option<usize>,
    /// Stands in for the tie to that worker, in a process without the gate.
    pub tie: Option<FairLock>,
    pub queue: Mutex<Queue>,
}

impl Queue {
    /// With no idle runner, the tasks wait for a working one.
    #[inline]
    pub fn summon(&mut self) -> Option<&'static Fiber> {
        let runner = if self.is_summoned || self.tasks.is_empty() { None } else { self.idle.pop() };
        self.is_summoned |= runner.is_some();
        runner
    }
}

impl Origin {
    #[inline]
    pub fn wake(self, runner: Option<&'static Fiber>) {
        match (runner, self) {
            (None, _) => {}
            (Some(runner), Self::Fiber(by)) => scheduler::wake_in_turn(runner, Some(by)),
            (Some(runner), Self::Notice(Some(worker))) => scheduler::wake_from_worker(runner, worker),
            (Some(runner), Self::Notice(None)) => scheduler::wake_in_turn(runner, None),
        }
    }
}

impl Lane {
    pub fn new(index: Option<usize>, has_gate: bool) -> Self {
        let tie = (index.is_some() && !has_gate).then(FairLock::default);
        Self { manager: AtomicRef::none(), index, tie, queue: Mutex::default() }
    }

    #[inline]
    pub fn manager(&self) -> &'static Manager {
        self.manager.get().expect("a lane is made by its manager")
    }

    /// The worker for a fiber, timer or event that `caller` starts here.
    #[inline]
    pub fn worker(&self, caller: Current) -> &'static Worker {
        let scheduler = self.manager().scheduler;
        let is_ours = |worker: &&Worker| std::ptr::eq(worker.scheduler(), scheduler);
        match self.index {
            Some(index) => &scheduler.workers()[index % scheduler.workers().len()],
            None => caller.worker().filter(is_ours).unwrap_or_else(|| scheduler.pick_worker()),
        }
    }

    #[inline]
    pub fn push(&self, tasks: impl ExactSizeIterator<Item = Task>, origin: Origin) -> Result<()> {
        let mut queue = self.queue.lock();
        queue.tasks.try_reserve(tasks.len()).map_err(|_| runtime::sys::Errno::NOMEM)?;
        if !queue.is_busy && tasks.len() != 0 {
            self.manager().begin_work()?;
            queue.is_busy = true;
        }
        tasks.for_each(|task| queue.tasks.push_back(task));
        let runner = queue.summon();
        drop(queue);
        origin.wake(runner);
        Ok(())
    }

    /// For a timer, event or channel. That keeps the manager from stopping, unless it has just been removed.
    pub fn announce(&self, task: Task, origin: Origin) {
        if self.push(std::iter::once(task), origin) == Err(runtime::sys::Errno::NOMEM) {
            panic!("no memory to queue a callback");
        }
    }

    pub fn close(&self) {
        let mut queue = self.queue.lock();
        (queue.is_closed, queue.tasks) = (true, VecDeque::new());
        scheduler::wake_all(&std::mem::take(&mut queue.idle), None);
    }
}
