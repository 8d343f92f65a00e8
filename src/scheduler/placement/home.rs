//! Lets the main thread run on the workers while its own kernel thread, its *home*, waits.
//!
//! A main thread that creates, wakes and joins fibers would otherwise pay a kernel wake-up for each.
//! Its home keeps its id and its signal mask, and calls it back when a signal arrives there.

use corosensei::stack::StackPointer;

use super::Placement::{self, Bound, Roaming, RoamingTied};
use crate::arch::stack;
use crate::fiber::{Attention, Current, Fiber, Suspend, rseq};
use crate::scheduler::pool::Job;
use crate::scheduler::stopwatch::Stopwatch;
use crate::scheduler::{Carrier, Scheduler, park};
use crate::sync::{AtomicRef, Relaxed, SeqCst, StaticBool, StaticU32, StaticU64, fence};
use crate::sys::signals::{ALL, ALWAYS_OPEN, SignalSet};
use crate::sys::{self, Sysno};

/// How many calls that a worker would make cheaper it takes for the main thread to leave home.
const WORTH_LEAVING: u32 = 100;
/// Room for the coroutine to start in, at the top of the home's stack.
const LAUNCH_PAD: usize = 8192;

static MAIN: AtomicRef<Fiber> = AtomicRef::none();
static HOME: AtomicRef<Carrier> = AtomicRef::none();
/// The home runs the main thread from a loop on its own stack, as a carrier runs any fiber.
static HAS_LOOP: StaticBool = StaticBool::new(false);
static HOME_MASK: StaticU64 = StaticU64::new(0);
static CALLS_AT_HOME: StaticU32 = StaticU32::new(0);
/// The main thread was tied when it came home, and is tied again when it next leaves.
pub(super) static KEEPS_TIE: StaticBool = StaticBool::new(false);

pub(super) fn open(main: Current) {
    MAIN.set(Some(*main));
    HOME.set(Some(main.carrier()));
    HAS_LOOP.store(false, SeqCst);
    CALLS_AT_HOME.store(0, Relaxed);
    KEEPS_TIE.store(false, Relaxed);
}

/// Forgets a main thread that is ending. If it was killed while it roamed, its home ends too.
pub(super) fn close(fiber: &Fiber) {
    if let Some(home) = HOME.get().filter(|_| fiber.is_main()) {
        MAIN.set(None);
        HOME.set(None);
        if fiber.is_roaming() {
            home.mailbox.post(None);
        }
    }
}

pub(super) fn main() -> Option<&'static Fiber> {
    MAIN.get()
}

/// The signal mask that the main thread left home with.
#[inline]
pub fn home_mask() -> SignalSet {
    HOME_MASK.load(Relaxed)
}

/// Counts a call that would be cheaper on a worker. After enough, the main thread roams with `mask`, its signal mask.
#[inline]
pub fn consider_roaming(fiber: Current, mask: impl FnOnce() -> SignalSet) {
    if fiber.is_bound() && fiber.is_main() && !fiber.must_stay_bound() {
        count_call(fiber, mask());
    }
}

#[inline(never)]
fn count_call(main: Current, mask: SignalSet) {
    let calls = CALLS_AT_HOME.load(Relaxed).saturating_add(1);
    CALLS_AT_HOME.store(calls, Relaxed);
    // It must not leave with the mask that glibc sets for a moment, or it would have to come straight back.
    if calls > WORTH_LEAVING
        && mask != ALL
        && main.worker().is_some()
        && !main.needs_attention()
        && may_roam(main)
    {
        let placement = if KEEPS_TIE.load(Relaxed) { RoamingTied } else { Roaming };
        leave(main, mask, placement, || {
            !main.worker().is_some_and(|worker| worker.scheduler().is_at_thread_limit.load(SeqCst))
        });
    }
}

/// Restartable sequences of the program's own tie it to its kernel thread.
pub(super) fn may_roam(fiber: Current) -> bool {
    if fiber.is_main() && !fiber.must_stay_bound() && !rseq::unregister(fiber) {
        super::pin(fiber, Sysno::rseq);
    }
    fiber.is_main() && !fiber.must_stay_bound()
}

/// `is_wise` is asked once the change shows, so that either it or `fetch_main` sees the other's doing.
#[cold]
pub(super) fn leave(main: Current, mask: SignalSet, placement: Placement, is_wise: impl FnOnce() -> bool) {
    HOME_MASK.store(mask, Relaxed);
    if !main.is_launched() || !HAS_LOOP.load(SeqCst) {
        start_loop(main);
    }
    main.change_placement(&[Bound], placement);
    if is_wise() {
        // SAFETY: the home's loop has resumed it.
        unsafe { main.suspend(Suspend::Roam) };
    } else {
        main.change_placement(&[placement], Bound);
        CALLS_AT_HOME.store(0, Relaxed);
    }
}

/// Gets the main thread home from a scheduler that may have no carrier to run it. True once it is there.
pub(in crate::scheduler) fn fetch_main(scheduler: &Scheduler) -> bool {
    fence(SeqCst);
    let Some(main) = MAIN.get().filter(|main| main.is_roaming() && main.is_member_of(scheduler)) else {
        return true;
    };
    park::interrupt(main, Attention::RECALL);
    // It runs only as far as its next look at the attention word.
    if scheduler.take_queued(main) {
        send_home(main);
    }
    false
}

/// Brings the fiber back to its own kernel thread, if it is the main thread and is roaming.
#[inline]
pub fn come_home(fiber: Current) {
    if fiber.is_roaming() {
        return_to_home(fiber);
    }
}

#[cold]
fn return_to_home(main: Current) {
    crate::scheduler::end_burst(main);
    main.carrier().restore_shared_mask();
    KEEPS_TIE.store(main.is_tied(), Relaxed);
    // SAFETY: it is not bound, and the trampoline does not come here.
    unsafe { main.suspend(Suspend::GoHome) };
    main.change_placement(&[Roaming, RoamingTied], Bound);
    // Takes the signal that called it back, and brings the kernel's mask up to date.
    main.demand(Attention::RECORDED);
    CALLS_AT_HOME.store(0, Relaxed);
}

/// Called by the carrier that the main thread has just left.
pub(in crate::scheduler) fn send_home(main: &'static Fiber) {
    if let Some(home) = HOME.get() {
        home.mailbox.post(Some(Job::Fiber(main)));
    }
}

/// Puts a carrier's loop under the running main thread, so that it has something to suspend to.
fn start_loop(main: Current) {
    let (home, main) = (main.carrier(), *main);
    Stopwatch::start().lap(main, Some(home.tid()));
    let Some(pad) = StackPointer::new(home.stack_top()) else { return };
    // SAFETY: whatever was on the home's stack is dead: it is unused, or was left behind by `fork`.
    // The loop runs on the home's own thread.
    unsafe {
        stack::call_on(pad.get() - LAUNCH_PAD, move |program| {
            main.launch(pad, move |_| program.resume());
            HAS_LOOP.store(true, SeqCst);
            loop {
                home.run_without_worker(main);
                if wait_for_return(home, main).is_none() {
                    home.exit(0);
                }
            }
        });
    }
}

fn wait_for_return(home: &Carrier, main: &'static Fiber) -> Option<Job> {
    // The trampoline closes the mask when it records a signal.
    let recall_for_signal = || {
        if home.real_mask() != Some(home_mask() & !ALWAYS_OPEN) {
            park::interrupt(main, Attention::RECALL);
        }
    };
    home.mailbox.wait(recall_for_signal)
}

/// The main thread, if this carrier is its home and is waiting for it.
pub fn awaited_at(carrier: &Carrier) -> Option<&'static Fiber> {
    MAIN.get()
        .filter(|_| HOME.get().is_some_and(|home| core::ptr::eq(home, carrier)) && HAS_LOOP.load(SeqCst))
}

/// Called by the trampoline on the home, which then calls the main thread back for the recorded signal.
pub fn wake_home(home: &Carrier) {
    home.mailbox.cut_wait_short();
}

/// Waits until the home is asleep, and so has taken no signal, or has called the main thread back.
pub fn await_home_asleep(main: Current) {
    if let Some(home) = HOME.get() {
        sys::await_briefly(u64::MAX, || home.mailbox.has_sleeper() || main.needs_attention());
    }
}
