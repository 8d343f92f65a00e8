//! An `IoManager` is a `Scheduler` whose idle workers wait for descriptors and timers.

use alloc::boxed::Box;

use super::event_loop::{DESCRIPTORS, EventLoop, PROCESS_DESCRIPTORS};
use super::poller::Backend;
use crate::log;
use crate::scheduler::{Carrier, Reactor, Scheduler};
use crate::sync::Mutex;
use crate::sys::{Errno, Result, cpus, own_fd};

/// One scheduler's descriptors take at most this fraction of the limit, unless workers are asked for.
const DESCRIPTOR_SHARE: u64 = 16;

/// How many workers a new scheduler gets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Size {
    Exactly(usize),
    /// As the settings say, within two shares for all schedulers together, and one at least.
    Full,
    /// As many as fit in what is left of one share. With none it does not start.
    Spare,
}

impl Size {
    fn workers(self, configured: Option<usize>, cpus: usize) -> usize {
        let limit = own_fd::soft_limit().min(i32::MAX as u64);
        let (share, used) =
            ((limit / DESCRIPTOR_SHARE) as usize, own_fd::hidden_between(-1, limit as i32 - 1).len());
        let fit_in = |room: usize| room.saturating_sub(PROCESS_DESCRIPTORS) / DESCRIPTORS;
        match (self, configured) {
            (Self::Exactly(workers), _) => workers,
            (Self::Full, Some(workers)) if IoManager::count() < 2 => workers,
            (Self::Full, _) => {
                fit_in((2 * share).saturating_sub(used).min(share)).clamp(1, configured.unwrap_or(cpus))
            }
            (Self::Spare, _) => fit_in(share.saturating_sub(used)).min(configured.unwrap_or(cpus)),
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Settings {
    /// The default is one for each CPU.
    pub workers: Option<usize>,
    pub backend: Backend,
}

/// Also held while a scheduler is chosen and started.
static SETTINGS: Mutex<Settings> = Mutex::new(Settings { workers: None, backend: Backend::Epoll });

pub fn configure(settings: Settings) {
    *SETTINGS.lock() = settings;
}

#[derive(Clone, Copy)]
pub struct IoManager(&'static Scheduler);

impl IoManager {
    /// Starts workers with the rights of `parent`, the caller, who is the first member.
    pub fn start(parent: &Carrier, size: Size) -> Result<Self> {
        let settings = SETTINGS.lock();
        let cpus = cpus::available();
        let workers =
            Some(size.workers(settings.workers, cpus)).filter(|&workers| workers > 0).ok_or(Errno::EMFILE)?;
        let stopped =
            Scheduler::all().find(|scheduler| !scheduler.is_in_use() && scheduler.workers().len() == workers);
        let scheduler = stopped.unwrap_or_else(|| {
            let event_loop =
                |index| &*Box::leak(Box::new(EventLoop::new(settings.backend, index == 0))) as &dyn Reactor;
            Scheduler::new((0..workers).map(event_loop).collect())
        });
        let start = || scheduler.start(parent, cpus);
        if Carrier::count() == 1 {
            own_fd::above_the_limit(start)?;
        } else {
            start()?;
        }
        log!(Info, "running threads as fibers on {workers} worker{}", if workers == 1 { "" } else { "s" });
        Ok(Self(scheduler))
    }

    /// For a process without the gate: one worker that only polls, on a thread that the caller supplies.
    pub fn start_polling() -> Result<Self> {
        let settings = SETTINGS.lock();
        let scheduler = Scheduler::all().find(|scheduler| !scheduler.is_in_use()).unwrap_or_else(|| {
            Scheduler::new(alloc::vec![&*Box::leak(Box::new(EventLoop::new(settings.backend, false)))])
        });
        scheduler.start_polling().map(|()| Self(scheduler))
    }

    /// For the child of a `fork` that no gate has seen.
    pub fn forget_all(alone: &crate::sync::Alone) {
        crate::scheduler::NEWEST.set(None);
        super::after_fork(alone);
        own_fd::after_fork(alone);
    }

    pub fn scheduler(self) -> &'static Scheduler {
        self.0
    }

    pub fn count() -> usize {
        Scheduler::all().filter(|scheduler| scheduler.is_in_use()).count()
    }

    pub(super) fn tickle_all() {
        Scheduler::all().flat_map(Scheduler::workers).for_each(|worker| worker.reactor.tickle());
    }

    /// Keeps any from starting for as long as the result lives, as `fork` needs.
    pub fn freeze() -> impl Sized {
        SETTINGS.lock()
    }
}
