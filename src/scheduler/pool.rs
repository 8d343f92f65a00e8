//! A scheduler's pool of carriers. It grows when a job finds no spare one, and a spare that has long had no job exits.

use alloc::collections::VecDeque;
use alloc::vec::Vec;

use super::carrier::{Carrier, Role};
use super::mailbox::Empty;
use super::{Scheduler, Worker, monitor};
use crate::fiber::Fiber;
use crate::log;
use crate::sync::{Mutex, SeqCst};
use crate::sys::clock::SECOND;
use crate::sys::{self, Result};

const EXIT_AFTER: u64 = SECOND;
/// These never exit, so that the usual hand-off needs no new thread.
const LASTING_SPARES: usize = 2;

#[derive(Clone, Copy)]
pub enum Job {
    Worker(&'static Worker),
    /// One run of one fiber, with no worker.
    Fiber(&'static Fiber),
}

impl Job {
    pub(super) fn run(self, carrier: &'static Carrier) {
        super::net::cover();
        match self {
            Self::Worker(worker) => worker.work(carrier),
            Self::Fiber(fiber) => carrier.run_without_worker(fiber),
        }
    }
}

#[derive(Default)]
struct Carriers {
    /// The one that worked last is last.
    spares: Vec<&'static Carrier>,
    /// Jobs that found no spare.
    waiting: VecDeque<Job>,
    /// Carriers that have a job and will come back for another.
    busy: usize,
}

#[derive(Default)]
pub struct CarrierPool(Mutex<Carriers>);

impl Scheduler {
    /// Finds a carrier for the job. Any thread may call it.
    pub(super) fn submit(&self, job: Job) {
        self.submit_or(job, VecDeque::push_back);
    }

    fn submit_or(&self, job: Job, keep: fn(&mut VecDeque<Job>, Job)) {
        let mut pool = self.pool.0.lock();
        if let Some(spare) = pool.spares.pop() {
            pool.busy += 1;
            drop(pool);
            spare.mailbox.post(Some(job));
        } else {
            keep(&mut pool.waiting, job);
            drop(pool);
            self.monitor.wakeup.wake();
        }
    }

    /// Starts a carrier from `parent`, the caller, which has no more rights than any member.
    pub(super) fn add_carrier(&'static self, parent: &Carrier) -> Result<()> {
        let mut pool = self.pool.0.lock();
        pool.busy += 1;
        let job = pool.waiting.pop_front();
        drop(pool);
        parent.spawn(Role::Pooled(self, job)).map(drop).inspect_err(|&error| {
            log!(Debug, "cannot start a kernel thread: {}", sys::describe(error));
            self.forget_carrier();
            if let Some(job) = job {
                // It keeps its position, or the same job could be passed over every time.
                self.submit_or(job, VecDeque::push_front);
            }
        })
    }

    /// Whether few enough carriers are busy to start one more without waiting for proof that it is needed.
    pub(super) fn has_room_for_cpu_bound(&self) -> bool {
        self.pool.0.lock().busy < 4 * self.workers.len()
    }

    /// If every carrier has been bound and none can be made, the monitor's runs one job.
    pub(super) fn run_job_on_monitor(&self, monitor: &'static Carrier) {
        let mut pool = self.pool.0.lock();
        if pool.busy == 0
            && let Some(job) = pool.waiting.pop_front()
        {
            pool.busy += 1;
            drop(pool);
            job.run(monitor);
            self.forget_carrier();
        }
    }

    /// Takes a fiber that is ready out of whichever queue has it. False if none does.
    pub(super) fn take_queued(&self, fiber: &Fiber) -> bool {
        self.workers.iter().any(|worker| worker.inbox.edit(|queue| queue.remove(fiber))) || {
            let waiting = &mut self.pool.0.lock().waiting;
            let index = waiting
                .iter()
                .position(|job| matches!(*job, Job::Fiber(other) if core::ptr::eq(other, fiber)));
            index.and_then(|index| waiting.remove(index)).is_some()
        }
    }

    pub(super) fn has_waiting_job(&self) -> bool {
        !self.pool.0.lock().waiting.is_empty()
    }

    /// Stops counting a busy carrier that will not come back for a job.
    pub(super) fn forget_carrier(&self) {
        self.pool.0.lock().busy -= 1;
    }

    /// Lets a fiber that is being bound keep its carrier.
    pub(super) fn release_carrier(&'static self, carrier: &Carrier) {
        self.forget_carrier();
        if carrier.tid() == self.monitor.tid() {
            monitor::replace_for_others(self, carrier);
        }
    }

    /// Takes back the carrier of a fiber that need no longer be bound. False if no monitor would watch over the fiber.
    pub(super) fn reclaim_carrier(&self, carrier: &Carrier) -> bool {
        let is_monitors = carrier.tid() == self.monitor.tid();
        let is_watched =
            if is_monitors { self.monitor.is_lost.swap(false, SeqCst) } else { self.has_monitor() };
        self.pool.0.lock().busy += usize::from(is_watched);
        is_watched
    }

    /// Tells the spares to exit. True once no carrier is left.
    pub(super) fn drain_pool(&self) -> bool {
        let mut pool = self.pool.0.lock();
        pool.waiting.clear();
        for spare in pool.spares.drain(..) {
            spare.mailbox.post(None);
        }
        pool.busy == 0
    }

    /// The life of a carrier in the pool.
    pub(super) fn run_jobs(&'static self, carrier: &'static Carrier, first: Option<Job>) {
        let mut job = first.or_else(|| self.next_job(carrier));
        while let Some(current) = job {
            current.run(carrier);
            job = self.next_job(carrier);
        }
    }

    fn next_job(&self, carrier: &'static Carrier) -> Option<Job> {
        let mut pool = self.pool.0.lock();
        if let Some(job) = pool.waiting.pop_front() {
            return Some(job);
        }
        pool.busy -= 1;
        let mut timeout = (pool.spares.len() >= LASTING_SPARES).then_some(EXIT_AFTER);
        pool.spares.push(carrier);
        drop(pool);
        loop {
            match carrier.mailbox.check(timeout, || ()) {
                Ok(job) => return job,
                Err(Empty::Woken) => {}
                Err(Empty::TimedOut) => {
                    let spares = &mut self.pool.0.lock().spares;
                    match spares.iter().position(|&spare| core::ptr::eq(spare, carrier)) {
                        Some(index) if spares.len() > LASTING_SPARES => {
                            spares.remove(index);
                            return None;
                        }
                        _ => timeout = None,
                    }
                }
            }
        }
    }
}
