//! The program's signal actions. The kernel knows only the trampoline.

use libc::{
    SA_NOCLDSTOP, SA_NOCLDWAIT, SA_NODEFER, SA_ONSTACK, SA_RESETHAND, SA_RESTART, SA_SIGINFO, SIG_DFL,
    SIG_IGN,
};

use crate::arch::signal_frame;
use crate::fiber::{Fiber, PendingSignals, registry};
use crate::scheduler::Carrier;
use crate::sync::{AtomicU64, GlobalLock, Rank, Relaxed};
use crate::sys::signals::{
    self, ALL, ALWAYS_OPEN, FIRST_REALTIME, KICK, LAST, PROFILING, SET_SIZE, SignalSet, bit,
};
use crate::sys::user::Plain;
use crate::sys::{Result, Sysno, syscall};

const SA_RESTORER: i32 = 0x0400_0000;
const SA_EXPOSE_TAGBITS: i32 = 0x800;
/// The kernel drops the rest, so that programs can find out what it supports.
const KNOWN_FLAGS: i32 = SA_NOCLDSTOP
    | SA_NOCLDWAIT
    | SA_SIGINFO
    | SA_ONSTACK
    | SA_RESTART
    | SA_NODEFER
    | SA_RESETHAND
    | SA_RESTORER
    | SA_EXPOSE_TAGBITS;
const IGNORED_BY_DEFAULT: SignalSet =
    bit(libc::SIGCHLD) | bit(libc::SIGCONT) | bit(libc::SIGURG) | bit(libc::SIGWINCH);

/// The kernel's `struct sigaction`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Action {
    pub handler: usize,
    flags: u64,
    restorer: usize,
    pub mask: SignalSet,
}

// SAFETY: four integers.
unsafe impl Plain for Action {}

static ACTIONS: GlobalLock<{ Rank::SignalActions as usize }, [Action; LAST as usize]> =
    GlobalLock::new([Action::DEFAULT; LAST as usize]);

/// The signals that have ever had a handler.
static HANDLED: AtomicU64 = AtomicU64::new(0);

/// Includes every signal that has a handler of the program's. glibc's own come only from this process.
#[inline]
pub fn handled() -> SignalSet {
    HANDLED.load(Relaxed)
}

fn note_handler(signal: i32, action: &Action) {
    if action.has_handler() && !(FIRST_REALTIME..=KICK).contains(&signal) {
        HANDLED.fetch_or(bit(signal), Relaxed);
    }
    // A profiler's samples must reach the fiber that is running. A kick brings a carrier's mask up to date.
    if action.has_handler() && signals::add_to_open_on_workers(PROFILING & bit(signal)) {
        for carrier in
            Carrier::all().into_iter().filter(|carrier| !carrier.fiber().is_some_and(Fiber::is_bound))
        {
            carrier.kick();
        }
    }
}

impl Action {
    const DEFAULT: Self = Self { handler: SIG_DFL, flags: 0, restorer: 0, mask: 0 };

    pub(super) fn calling(handler: extern "C" fn()) -> Self {
        Self { handler: handler as usize, ..Self::DEFAULT }
    }

    pub fn has(&self, flag: i32) -> bool {
        self.flags as i32 & flag != 0
    }

    pub fn has_handler(&self) -> bool {
        self.handler != SIG_DFL && self.handler != SIG_IGN
    }

    pub fn ignores(&self, signal: i32) -> bool {
        self.handler == SIG_IGN || (self.handler == SIG_DFL && IGNORED_BY_DEFAULT & bit(signal) != 0)
    }

    /// What is blocked, besides what already was, while the handler runs.
    pub fn blocks(&self, signal: i32) -> SignalSet {
        self.mask | if self.has(SA_NODEFER) { 0 } else { bit(signal) }
    }

    /// What the kernel is told. It applies `SA_RESTART` for the calls that bound fibers make.
    fn real(&self, signal: i32) -> Self {
        let is_open_on_workers = signals::open_on_workers() & bit(signal) != 0 && self.handler == SIG_DFL;
        if !(self.has_handler() || is_open_on_workers || ALWAYS_OPEN & bit(signal) != 0) {
            return *self;
        }
        let kept = self.flags as i32 & (SA_RESTART | SA_NOCLDSTOP | SA_NOCLDWAIT);
        let restart = if signal == KICK || !self.has_handler() { SA_RESTART } else { 0 };
        Self {
            handler: super::trampoline::enter as *const () as usize,
            flags: (kept | restart | SA_SIGINFO | SA_ONSTACK | SA_RESTORER) as u64,
            restorer: signal_frame::restorer(),
            mask: ALL,
        }
    }
}

fn exchange_with_kernel(signal: i32, new: Option<&Action>) -> Result<Action> {
    let mut old = Action::DEFAULT;
    let new = new.map_or(core::ptr::null(), core::ptr::from_ref);
    // SAFETY: both actions are ours, and a handler in one is the trampoline.
    unsafe { syscall!(Sysno::rt_sigaction, signal, new, &raw mut old, SET_SIZE) }?;
    Ok(old)
}

pub fn has_kernel_handler(signal: i32) -> bool {
    exchange_with_kernel(signal, None).is_ok_and(|action| action.has_handler())
}

/// Puts the trampoline in front of the handlers that the program has already set.
pub(super) fn take_over() {
    for (signal, slot) in signals::members(!0).zip(ACTIONS.lock().iter_mut()) {
        *slot = exchange_with_kernel(signal, None).unwrap_or(Action::DEFAULT);
        note_handler(signal, slot);
        let real = slot.real(signal);
        if real.handler != slot.handler {
            // The kernel gave us this action, so it takes one in its place.
            let _ = exchange_with_kernel(signal, Some(&real));
        }
    }
}

/// Gives the kernel the program's own actions, for good.
pub fn hand_back() {
    for (signal, action) in signals::members(ALL).map(|signal| (signal, get(signal))) {
        if action.real(signal).handler != action.handler {
            // The program has given the kernel's checks this action before.
            let _ = exchange_with_kernel(signal, Some(&action));
        }
    }
}

pub fn get(signal: i32) -> Action {
    ACTIONS.lock()[signal as usize - 1]
}

/// Returns the old action.
pub fn set(signal: i32, action: Action) -> Result<Action> {
    let action =
        Action { flags: action.flags & u64::from(KNOWN_FLAGS as u32), mask: action.mask & ALL, ..action };
    let mut actions = ACTIONS.lock();
    exchange_with_kernel(signal, Some(&action.real(signal)))?;
    note_handler(signal, &action);
    let old = core::mem::replace(&mut actions[signal as usize - 1], action);
    drop(actions);
    if action.ignores(signal) && PendingSignals::exist_anywhere() {
        let holds_it = |fiber: &&Fiber| fiber.pending.set() & bit(signal) != 0;
        registry::with_all(|fibers| {
            for fiber in fibers.filter(holds_it) {
                fiber.pending.lock().discard(bit(signal));
            }
        });
    }
    Ok(old)
}

/// The action for one delivery, after which `SA_RESETHAND` applies.
pub(super) fn take(signal: i32) -> Action {
    let mut actions = ACTIONS.lock();
    let slot = &mut actions[signal as usize - 1];
    let action = *slot;
    if action.has_handler() && action.has(SA_RESETHAND) {
        slot.handler = SIG_DFL;
        // The signal has a handler, so it can be given any action.
        let _ = exchange_with_kernel(signal, Some(&slot.real(signal)));
    }
    action
}

/// Lets the kernel carry out the default action of a signal that the trampoline usually takes.
pub(super) fn step_aside(signal: i32) {
    if signals::open_on_workers() & bit(signal) != 0 {
        // These signals can be given any action.
        let _ = exchange_with_kernel(signal, Some(&Action::DEFAULT));
    }
}

/// Runs `exec`, which keeps a signal ignored only if the kernel knows that it is.
pub fn with_ignored_faults<T>(exec: impl FnOnce() -> T) -> T {
    let tell_kernel = |real: fn(&Action, i32) -> Action| {
        for signal in signals::members(ALWAYS_OPEN).filter(|&signal| get(signal).handler == SIG_IGN) {
            // These signals can be given any action.
            let _ = exchange_with_kernel(signal, Some(&real(&get(signal), signal)));
        }
    };
    tell_kernel(|action, _| *action);
    let result = exec();
    tell_kernel(Action::real);
    result
}
