//! What one worker sleeps on: its poller, an eventfd for tickles, and a timerfd for the next deadline.

use alloc::boxed::Box;

use rustix::event::{EventfdFlags, eventfd};
use rustix::fd::{FromRawFd, OwnedFd};
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, timerfd_create, timerfd_settime,
};

use super::poller::{Backend, Poller, Source};
use super::{FdContext, lifecycle};
use crate::scheduler::{Reactor, Worker};
use crate::signal;
use crate::sync::{AtomicU64, Relaxed};
use crate::sys::clock::{self, MICROSECOND};
use crate::sys::own_fd::OwnFd;
use crate::sys::signals::{ALL, SET_SIZE};
use crate::sys::{Result, Sysno, syscall};

/// How many each worker has, and how many more the first has.
pub const DESCRIPTORS: usize = 3;
pub const PROCESS_DESCRIPTORS: usize = 2;
/// Lets timers that are close together share a wake-up. The kernel allows its own 50 µs.
const SLACK: u64 = 20 * MICROSECOND;
const NEVER: u64 = u64::MAX;

/// No descriptor's token has these low halves.
const TICKLE: u64 = u64::MAX;
const ALARM: u64 = u64::MAX - 1;
const PROCESS_SIGNAL: u64 = u64::MAX - 2;
const TIME_SET: u64 = u64::MAX - 3;

pub struct EventLoop {
    poller: Box<dyn Poller>,
    is_edge_triggered: bool,
    tickle: OwnFd,
    alarm: OwnFd,
    /// When the alarm is set for.
    alarm_at: AtomicU64,
    /// On the first worker: a signalfd that is never read, and a timerfd that notices `settimeofday`.
    watches_process: bool,
    signals: OwnFd,
    time_set: OwnFd,
}

fn set_timer(timer: &OwnFd, at: u64, flags: TimerfdTimerFlags) -> Result<()> {
    let setting = Itimerspec { it_interval: clock::to_timespec(0), it_value: clock::to_timespec(at) };
    timer.with(|fd| timerfd_settime(fd, flags | TimerfdTimerFlags::ABSTIME, &setting)).map(drop)
}

fn signalfd() -> rustix::io::Result<OwnedFd> {
    let all = ALL;
    // SAFETY: reads a local, and returns a descriptor that nobody else has.
    unsafe {
        syscall!(Sysno::signalfd4, -1isize, &raw const all, SET_SIZE, libc::SFD_CLOEXEC)
            .map(|fd| OwnedFd::from_raw_fd(fd as i32))
    }
    .map_err(|error| rustix::io::Errno::from_raw_os_error(error.into_raw()))
}

impl EventLoop {
    pub fn new(backend: Backend, watches_process: bool) -> Self {
        let poller = backend.make();
        Self {
            is_edge_triggered: poller.is_edge_triggered(),
            poller,
            tickle: OwnFd::default(),
            alarm: OwnFd::default(),
            alarm_at: AtomicU64::new(NEVER),
            watches_process,
            signals: OwnFd::default(),
            time_set: OwnFd::default(),
        }
    }

    #[inline]
    pub fn of(worker: &'static Worker) -> &'static Self {
        // SAFETY: only `IoManager` makes schedulers, and it gives each worker an `EventLoop`.
        unsafe { &*core::ptr::from_ref(worker.reactor).cast() }
    }

    #[inline]
    pub fn is_edge_triggered(&self) -> bool {
        self.is_edge_triggered
    }

    pub fn watch(&self, fd: i32, token: u64, events: u32, is_watched: bool) -> Result<()> {
        self.poller.watch(fd, token, events, is_watched)
    }

    pub fn unwatch(&self, fd: i32) {
        self.poller.unwatch(fd);
    }

    fn await_time_set(&self) -> Result<()> {
        set_timer(&self.time_set, i64::MAX as u64, TimerfdTimerFlags::CANCEL_ON_SET)
    }

    /// An alarm that is too early is left alone: most timers are cancelled, and one wake-up is cheaper.
    fn set_alarm(&self, until: Option<u64>) {
        let (wanted, current) =
            (until.map_or(NEVER, |at| at.saturating_add(SLACK)), self.alarm_at.load(Relaxed));
        // A real-time deadline comes out a little different each time it is converted.
        if wanted.saturating_add(SLACK / 2) < current || (wanted == NEVER && current != NEVER) {
            let at = if wanted == NEVER { 0 } else { wanted };
            if let Err(error) = set_timer(&self.alarm, at, TimerfdTimerFlags::empty()) {
                panic!("cannot set a worker's alarm: {error}");
            }
            self.alarm_at.store(wanted, Relaxed);
        }
    }

    fn wait(&'static self, worker: &'static Worker, blocks: bool) {
        self.poller.wait(blocks, &mut |token, events, is_complete| match token {
            TICKLE => {}
            ALARM => self.alarm_at.store(NEVER, Relaxed),
            PROCESS_SIGNAL => signal::process::route(),
            TIME_SET => {
                // Reports the change that it is being set again for.
                let _ = self.await_time_set();
                worker.scheduler().workers().iter().for_each(|worker| worker.reactor.tickle());
            }
            _ => FdContext::dispatch(token, events, is_complete, worker),
        });
        if signal::process::has_strays() {
            signal::process::route();
        }
    }
}

impl Reactor for EventLoop {
    fn open(&'static self) -> Result<()> {
        let timer = |clock| timerfd_create(clock, TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK);
        self.tickle.open(|| eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK))?;
        self.alarm.open(|| timer(TimerfdClockId::Monotonic))?;
        self.alarm_at.store(NEVER, Relaxed);
        let sources = [
            Source { fd: &self.tickle, token: TICKLE, can_read: true },
            Source { fd: &self.alarm, token: ALARM, can_read: true },
            Source { fd: &self.time_set, token: TIME_SET, can_read: true },
            Source { fd: &self.signals, token: PROCESS_SIGNAL, can_read: false },
        ];
        if !self.watches_process {
            return self.poller.open(&sources[..2]);
        }
        self.signals.open(signalfd)?;
        self.time_set.open(|| timer(TimerfdClockId::Realtime))?;
        self.await_time_set()?;
        self.poller.open(&sources)
    }

    fn poll(&'static self, worker: &'static Worker) {
        self.wait(worker, false);
    }

    fn idle(&'static self, worker: &'static Worker, until: Option<u64>) {
        self.set_alarm(until);
        self.wait(worker, true);
    }

    fn tickle(&self) {
        // Fails only once the worker has stopped.
        let _ = self.tickle.with(|fd| rustix::io::write(fd, &1u64.to_ne_bytes()));
    }

    fn close(&'static self, worker: &'static Worker) {
        lifecycle::release_worker(worker);
        self.poller.close();
        [&self.tickle, &self.alarm, &self.signals, &self.time_set].into_iter().for_each(OwnFd::close);
    }
}
