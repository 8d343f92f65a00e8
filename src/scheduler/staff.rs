//! Spare carriers: they are made when a job finds none, and retire when they have long had no job.

use alloc::collections::VecDeque;
use alloc::vec::Vec;

use super::carrier::{Carrier, Role};
use super::{Scheduler, Worker};

use crate::fiber::Fiber;
use crate::log;
use crate::sync::{Acquire, Alone, AtomicU32, Mutex, SeqCst};
use crate::sys::clock::SECOND;
use crate::sys::{self, Result};

const RETIRE_AFTER: u64 = SECOND;
/// These never retire, so that the usual hand-off needs no new thread.
const LASTING_SPARES: usize = 2;

#[derive(Clone, Copy)]
pub enum Job {
    Worker(&'static Worker),
    /// One run of one fiber, with no worker.
    Fiber(&'static Fiber),
}

impl Job {
    pub(super) fn run(self, carrier: &'static Carrier) {
        match self {
            Self::Worker(worker) => worker.work(carrier),
            Self::Fiber(fiber) => carrier.run_alone(fiber),
        }
    }
}

/// Where a carrier waits for a job. `None` tells it to exit.
#[derive(Default)]
pub struct Mailbox {
    letter: Mutex<Option<Option<Job>>>,
    /// Counts the reasons to look.
    pub(super) bell: AtomicU32,
}

impl Mailbox {
    pub(super) fn post(&self, job: Option<Job>) {
        let mut letter = self.letter.lock();
        *letter = Some(job);
        self.bell.fetch_add(1, SeqCst);
        drop(letter);
        sys::wake_sleeper(&self.bell);
    }

    /// Waits once. `Err` says whether the time ran out.
    pub(super) fn check(
        &self,
        timeout: Option<u64>,
        before_sleep: impl FnOnce(),
    ) -> core::result::Result<Option<Job>, bool> {
        let rung = self.bell.load(Acquire);
        let letter = self.letter.lock().take();
        letter.ok_or_else(|| {
            before_sleep();
            !sys::sleep_on(&self.bell, rung, timeout)
        })
    }

    pub(super) fn wait(&self) -> Option<Job> {
        loop {
            if let Ok(job) = self.check(None, || ()) {
                return job;
            }
        }
    }

    pub(super) fn after_fork(&self, alone: &Alone) {
        self.letter.reset(alone, None);
    }
}

#[derive(Default)]
struct Roster {
    /// The one that worked last is last.
    spares: Vec<&'static Carrier>,
    /// Jobs that found no spare.
    vacancies: VecDeque<Job>,
    /// Carriers that have a job and will come back for another.
    employed: usize,
}

#[derive(Default)]
pub struct Staff(Mutex<Roster>);

impl Scheduler {
    /// Finds a carrier for the job. Any thread may call it.
    pub(super) fn employ(&self, job: Job) {
        self.employ_or(job, VecDeque::push_back);
    }

    fn employ_or(&self, job: Job, keep: fn(&mut VecDeque<Job>, Job)) {
        let mut roster = self.staff.0.lock();
        if let Some(spare) = roster.spares.pop() {
            roster.employed += 1;
            drop(roster);
            spare.mailbox.post(Some(job));
        } else {
            keep(&mut roster.vacancies, job);
            drop(roster);
            self.monitor.bell.ring();
        }
    }

    /// Starts a carrier from `parent`, the caller, which has no more rights than any member.
    pub(super) fn hire(&'static self, parent: &Carrier) -> Result<()> {
        let mut roster = self.staff.0.lock();
        roster.employed += 1;
        let job = roster.vacancies.pop_front();
        drop(roster);
        let hired = parent.spawn(Role::Staff(self, job)).map(drop);
        if let Err(error) = hired {
            log!(Debug, "cannot start a kernel thread: {error}");
            self.dismiss();
            if let Some(job) = job {
                // It keeps its place, or the same job could be passed over every time.
                self.employ_or(job, VecDeque::push_front);
            }
        }
        hired
    }

    /// Whether few enough carriers are at work to start one more without waiting for proof that it is needed.
    pub(super) fn has_room_for_hog(&self) -> bool {
        self.staff.0.lock().employed < 4 * self.workers.len()
    }

    /// If every carrier has been bound and none can be made, the monitor's does one job.
    pub(super) fn stand_in(&self, monitor: &'static Carrier) {
        let mut roster = self.staff.0.lock();
        if roster.employed == 0
            && let Some(job) = roster.vacancies.pop_front()
        {
            roster.employed += 1;
            drop(roster);
            job.run(monitor);
            self.dismiss();
        }
    }

    pub(super) fn has_vacancy(&self) -> bool {
        !self.staff.0.lock().vacancies.is_empty()
    }

    /// Lets a fiber keep the calling carrier.
    pub fn give_up(&self, carrier: &Carrier) {
        self.dismiss();
        if carrier.tid() == self.monitor.tid() {
            self.monitor.is_lost.store(true, SeqCst);
        }
    }

    /// Strikes off a carrier that will not come back.
    pub(super) fn dismiss(&self) {
        self.staff.0.lock().employed -= 1;
    }

    /// Takes back a carrier whose fiber is no longer bound. False if no monitor would watch over the fiber.
    pub fn reinstate(&self, carrier: &Carrier) -> bool {
        let is_watched = if carrier.tid() == self.monitor.tid() {
            self.monitor.is_lost.swap(false, SeqCst)
        } else {
            self.has_monitor()
        };
        self.staff.0.lock().employed += usize::from(is_watched);
        is_watched
    }

    /// Tells the spares to exit. True once no carrier is left.
    pub(super) fn disband(&self) -> bool {
        let mut roster = self.staff.0.lock();
        roster.vacancies.clear();
        roster.spares.drain(..).for_each(|spare| spare.mailbox.post(None));
        roster.employed == 0
    }

    /// The life of a carrier on the staff.
    pub(super) fn serve(&'static self, carrier: &'static Carrier, first: Option<Job>) {
        let mut job = first.or_else(|| self.next_job(carrier));
        while let Some(current) = job {
            current.run(carrier);
            job = self.next_job(carrier);
        }
    }

    fn next_job(&self, carrier: &'static Carrier) -> Option<Job> {
        let mut roster = self.staff.0.lock();
        if let Some(job) = roster.vacancies.pop_front() {
            return Some(job);
        }
        roster.employed -= 1;
        let mut timeout = (roster.spares.len() >= LASTING_SPARES).then_some(RETIRE_AFTER);
        roster.spares.push(carrier);
        drop(roster);
        loop {
            match carrier.mailbox.check(timeout, || ()) {
                Ok(job) => return job,
                Err(false) => {}
                Err(true) => {
                    let spares = &mut self.staff.0.lock().spares;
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
