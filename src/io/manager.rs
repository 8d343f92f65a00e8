//! An `IoManager` is a `Scheduler` whose idle workers wait for descriptors and timers.

use alloc::boxed::Box;

use super::event_loop::{DESCRIPTORS, EventLoop};
use super::poller::Backend;
use crate::log;
use crate::scheduler::{Carrier, Reactor, Scheduler};
use crate::sync::Mutex;
use crate::sys::{Result, cpus, own_fd};

/// The runtime's own descriptors take at most this fraction of the limit, unless workers are asked for.
const DESCRIPTOR_SHARE: u64 = 16;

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
    pub fn start(parent: &Carrier, workers: Option<usize>) -> Result<Self> {
        let settings = SETTINGS.lock();
        let cpus = cpus::available();
        let affordable = (own_fd::soft_limit() / DESCRIPTOR_SHARE / DESCRIPTORS).max(1);
        let workers = workers.or(settings.workers).unwrap_or(cpus.min(affordable.try_into().unwrap_or(cpus)));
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
