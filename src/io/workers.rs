//! Starts a scheduler whose workers each have an `EventLoop`, and decides how many it gets.

use super::event_loop::{DESCRIPTORS, EventLoop, PROCESS_DESCRIPTORS};
use super::poller::Backend;
use crate::log;
use crate::scheduler::{Carrier, Scheduler};
use crate::sync::{GlobalLock, Rank};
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
            (Self::Full, Some(workers)) if schedulers_in_use() < 2 => workers,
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
static SETTINGS: GlobalLock<{ Rank::SchedulerStart as usize }, Settings> =
    GlobalLock::new(Settings { workers: None, backend: Backend::Epoll });

pub fn configure(settings: Settings) {
    *SETTINGS.lock() = settings;
}

/// Starts workers with the rights of `parent`, the caller, who is the first member.
pub fn start(parent: &Carrier, size: Size) -> Result<&'static Scheduler> {
    let settings = SETTINGS.lock();
    let cpus = cpus::available();
    let workers =
        Some(size.workers(settings.workers, cpus)).filter(|&workers| workers > 0).ok_or(Errno::MFILE)?;
    let stopped =
        Scheduler::all().find(|scheduler| !scheduler.is_in_use() && scheduler.workers().len() == workers);
    let scheduler = stopped.unwrap_or_else(|| {
        Scheduler::new((0..workers).map(|index| EventLoop::new(settings.backend, index == 0)))
    });
    let start = || scheduler.start(parent, cpus);
    if Carrier::count() == 1 {
        own_fd::above_the_limit(start)?;
    } else {
        start()?;
    }
    log!(Info, "running threads as fibers on {workers} worker{}", if workers == 1 { "" } else { "s" });
    Ok(scheduler)
}

/// For a process without the gate: one worker that only polls, on a thread that the caller supplies.
pub fn start_polling() -> Result<&'static Scheduler> {
    let settings = SETTINGS.lock();
    let stopped = Scheduler::all().find(|scheduler| !scheduler.is_in_use());
    let scheduler = stopped.unwrap_or_else(|| Scheduler::new([EventLoop::new(settings.backend, false)]));
    scheduler.start_polling().map(|()| scheduler)
}

pub fn schedulers_in_use() -> usize {
    Scheduler::all().filter(|scheduler| scheduler.is_in_use()).count()
}
