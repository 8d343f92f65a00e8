//! Where a carrier waits for a job.

use super::pool::Job;
use crate::sync::{Acquire, AtomicU32, ForkChild, Mutex, SeqCst};
use crate::sys;

/// A message of `None` tells the carrier to exit.
#[derive(Default)]
pub struct Mailbox {
    message: Mutex<Option<Option<Job>>>,
    /// The futex that the carrier sleeps on. It counts the reasons to look.
    wakeups: AtomicU32,
}

pub enum Empty {
    TimedOut,
    Woken,
}

impl Mailbox {
    pub fn post(&self, job: Option<Job>) {
        *self.message.lock() = Some(job);
        self.cut_wait_short();
        sys::wake_sleeper(&self.wakeups);
    }

    /// Enough by itself in a signal handler on the carrier's own thread.
    pub fn cut_wait_short(&self) {
        self.wakeups.fetch_add(1, SeqCst);
    }

    pub fn has_sleeper(&self) -> bool {
        sys::has_sleeper(&self.wakeups)
    }

    /// Takes the message, or else sleeps once.
    pub fn check(&self, timeout: Option<u64>, before_sleep: impl FnOnce()) -> Result<Option<Job>, Empty> {
        let wakeups = self.wakeups.load(Acquire);
        let message = self.message.lock().take();
        message.ok_or_else(|| {
            before_sleep();
            if sys::sleep_on(&self.wakeups, wakeups, timeout) { Empty::Woken } else { Empty::TimedOut }
        })
    }

    pub fn wait(&self, before_sleep: impl Fn()) -> Option<Job> {
        loop {
            if let Ok(job) = self.check(None, &before_sleep) {
                return job;
            }
        }
    }

    pub fn after_fork(&self, child: &ForkChild) {
        self.message.reset(child, None);
    }
}
