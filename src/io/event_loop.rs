//! What one worker sleeps on: its poller, an eventfd for tickles, and a timerfd for the next deadline.

use alloc::boxed::Box;

use rustix::event::{EventfdFlags, eventfd};
use rustix::fd::{FromRawFd, OwnedFd};
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, timerfd_create, timerfd_settime,
};

use super::context::{CONTEXTS, FdContext, State};
use super::cork;
use super::event::{Event, FAILURE, INPUT, LASTING, OUTPUT};
use super::poller::{Backend, Poller, Ready, Source};
use super::waiter::{RECHECK, Waiter};
use crate::fiber::{Current, Fiber};
use crate::scheduler::{HasReactor, Reactor, Worker};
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
/// How many events lie between the stages in which their memory is fetched.
const LOOK_AHEAD: usize = 4;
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

fn signalfd() -> Result<OwnedFd> {
    let all = ALL;
    // SAFETY: reads a local, and returns a descriptor that nobody else has.
    unsafe {
        syscall!(Sysno::signalfd4, -1isize, &raw const all, SET_SIZE, libc::SFD_CLOEXEC)
            .map(|fd| OwnedFd::from_raw_fd(fd as i32))
    }
}

impl HasReactor for Worker {
    type Reactor = EventLoop;
}

impl EventLoop {
    pub(super) fn new(backend: Backend, watches_process: bool) -> Self {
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
    pub(super) fn is_edge_triggered(&self) -> bool {
        self.is_edge_triggered
    }

    pub(super) fn watch(&self, fd: i32, token: u64, events: u32, is_watched: bool) -> Result<()> {
        self.poller.watch(fd, token, events, is_watched)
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
                panic!("cannot set a worker's alarm: {}", crate::sys::describe(error));
            }
            self.alarm_at.store(wanted, Relaxed);
        }
    }

    fn wait(&'static self, worker: &'static Worker, blocks: bool) {
        self.poller.wait(blocks, &mut |batch, is_complete| {
            // Each event leads through memory that has gone cold, so later ones are fetched in stages meanwhile.
            for index in 0..batch.len() + 2 * LOOK_AHEAD {
                let behind = |distance| batch.get(index.wrapping_sub(distance));
                if let Some(ready) = behind(0) {
                    FdContext::prefetch(ready.u64);
                }
                if let Some(ready) = behind(LOOK_AHEAD) {
                    FdContext::prefetch_waiter(ready.u64);
                }
                if let Some(ready) = behind(2 * LOOK_AHEAD) {
                    self.handle(*ready, is_complete, worker);
                }
            }
        });
        if signal::process::has_misdirected() {
            signal::process::route();
        }
    }

    #[inline]
    fn handle(&self, ready: Ready, is_complete: bool, worker: &'static Worker) {
        match ready.u64 {
            TICKLE => {}
            ALARM => self.alarm_at.store(NEVER, Relaxed),
            PROCESS_SIGNAL => signal::process::route(),
            TIME_SET => {
                // Reports the change that it is being set again for.
                let _ = self.await_time_set();
                worker.scheduler().tickle_workers();
            }
            token => self.wake_waiters(token, ready.events, is_complete, worker),
        }
    }

    /// `is_complete` if the poller has reported all that was ready.
    #[inline]
    fn wake_waiters(&self, token: u64, events: u32, is_complete: bool, worker: &'static Worker) {
        let Some(context) = FdContext::of(token as i32) else { return };
        let mut state = context.state.lock();
        if state.generation != (token >> 32) as u32 {
            return;
        }
        state.facts.had_lasting_event |= events & LASTING != 0;
        let is_ours = state.is_polled_by(worker);
        let doubt = if is_ours && !state.facts.is_duplicate { 0 } else { RECHECK };
        let wake = |waiter: &Waiter, bits| {
            if waiter.fire(bits, is_complete) {
                waiter.target.wake_from_worker(worker);
            }
        };
        for (event, bits) in [(Event::Read, INPUT), (Event::Write, OUTPUT)] {
            if events & (bits | FAILURE) != 0 {
                context.note_edge(event);
                if let Some(first) = state.exclusive[event as usize].front().get() {
                    wake(first, events);
                }
            }
        }
        for watcher in state.watchers.iter().filter(|watcher| events & (watcher.interest | FAILURE) != 0) {
            wake(watcher, events | doubt);
        }
        // Such a poller has dropped the descriptor, so the other waiters must register it again.
        if is_ours && !self.is_edge_triggered {
            (state.poller, state.registered) = (None, 0);
            let firsts = state.exclusive.iter().filter_map(|waiters| waiters.front().get());
            for waiter in state.watchers.iter().chain(firsts).filter(|waiter| !waiter.has_fired()) {
                wake(waiter, RECHECK);
            }
        }
    }
}

/// Takes a descriptor out of whichever poller has it.
pub(super) fn deregister(fd: i32, state: &mut State) {
    state.registered = 0;
    if let Some(worker) = state.poller.take() {
        worker.reactor.poller.unwatch(fd);
    }
}

impl Reactor for EventLoop {
    #[inline(always)]
    fn end_burst(fiber: Current) {
        cork::end_burst(fiber);
    }

    fn push_for(fiber: &Fiber) {
        cork::push_for(fiber);
    }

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
        // The waiters register their descriptors elsewhere.
        for (fd, context) in CONTEXTS.range(0, usize::MAX) {
            let mut state = context.state.lock();
            if state.is_polled_by(worker) {
                deregister(fd as i32, &mut state);
                state.fire(!0);
            }
        }
        self.poller.close();
        for fd in [&self.tickle, &self.alarm, &self.signals, &self.time_set] {
            fd.close();
        }
    }
}
