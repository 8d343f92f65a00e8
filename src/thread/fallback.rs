//! Falling back: every fiber becomes a plain kernel thread, for good.
//!
//! Each takes a kernel thread and waits at the gate. The one that began it then takes the patches out, but
//! for the calls that name a thread, and gives the kernel the program's signal actions. From then on the
//! runtime makes no call of its own.

use core::fmt::Display;

use super::observer;
use crate::arch;
use crate::arch::gate::Frame;
use crate::arch::site::{self, Site, Traits};
use crate::fiber::{Attention, Current, registry};
use crate::scheduler::{self, Carrier, net, placement};
use crate::sync::{AtomicU32, AtomicUsize, SeqCst};
use crate::sys::clock::SECOND;
use crate::sys::code::Unlocked;
use crate::sys::signals::{self, ALL};
use crate::sys::{self, Sysno};
use crate::{log, signal};

/// How long a thread that is stuck in the kernel, or cannot get a kernel thread, may hold the others up.
const PATIENCE: u64 = 5 * SECOND;

/// The calls that still pass the gate, since the program may have kept a virtual id.
pub const ID_CALLS: &[Sysno] = {
    use Sysno::*;
    &[
        gettid,
        tkill,
        tgkill,
        rt_tgsigqueueinfo,
        clock_gettime,
        clock_getres,
        getpriority,
        setpriority,
        ioprio_get,
        ioprio_set,
        sched_getaffinity,
        sched_setaffinity,
        sched_getparam,
        sched_setparam,
        sched_getscheduler,
        sched_setscheduler,
        sched_getattr,
        sched_setattr,
        sched_rr_get_interval,
    ]
};

const NOT_BEGUN: u32 = 0;
const GATHERING: u32 = 1;
const COMPLETE: u32 = 2;

static STAGE: AtomicU32 = AtomicU32::new(NOT_BEGUN);
/// The fibers that have come to the gate to leave, and have not yet made their last call of the runtime's.
static LEAVING: AtomicUsize = AtomicUsize::new(0);

#[inline]
pub fn has_begun() -> bool {
    STAGE.load(SeqCst) != NOT_BEGUN
}

pub fn is_complete() -> bool {
    STAGE.load(SeqCst) == COMPLETE
}

pub fn is_due(fiber: Current) -> bool {
    fiber.attention().contains(Attention::LEAVE)
}

/// The caller leaves when it is next at the gate. False if the C API is in use, whose fibers cannot.
pub fn begin(caller: Current, reason: &dyn Display) -> bool {
    if observer::needs_fibers() {
        return false;
    }
    placement::diverge(caller);
    if STAGE.compare_exchange(NOT_BEGUN, GATHERING, SeqCst, SeqCst).is_ok() {
        log!(Warn, "giving every thread a kernel thread: {reason}");
        gather(caller);
        complete(caller);
    }
    caller.demand(Attention::LEAVE);
    true
}

/// As `begin`. Beside the C API, a kernel thread for each fiber is the best that can be done.
pub fn begin_or_unhook(caller: Current, reason: &dyn Display) {
    if !begin(caller, reason) && observer::unhook_all() {
        log!(Warn, "giving every thread a kernel thread: {reason}");
    }
}

fn gather(caller: Current) {
    sys::await_briefly(PATIENCE, || {
        registry::with_all(|fibers| {
            for fiber in
                fibers.filter(|fiber| !caller.is(fiber) && !fiber.attention().contains(Attention::LEAVE))
            {
                scheduler::interrupt(fiber, Attention::LEAVE);
            }
        });
        LEAVING.load(SeqCst) + 1 == registry::count() && Carrier::count() == registry::count()
    });
}

fn complete(caller: Current) {
    caller.carrier().set_mask(ALL);
    let stays = |site: &Site| {
        let is_raw_call = site.traits & (Traits::RAW | Traits::INLINE) == Traits::RAW;
        is_raw_call || ID_CALLS.iter().any(|call| site.number == Some(call.id() as u32))
    };
    // SAFETY: the segment is loaded, and every other thread waits at the gate.
    site::withdraw(stays, |code, originals| unsafe {
        Unlocked::new(code).map(|code| code.swap(originals)).is_ok()
    });
    signal::actions::hand_back();
    STAGE.store(COMPLETE, SeqCst);
    sys::wake_all_sleepers(&STAGE);
    await_stragglers();
}

/// Returns once no other thread has a call of the runtime's left to make.
pub fn await_stragglers() {
    if LEAVING.load(SeqCst) != 0 {
        sys::await_briefly(PATIENCE, || LEAVING.load(SeqCst) == 0);
    }
}

/// Makes the fiber a plain kernel thread, which continues from `frame`.
///
/// # Safety
/// The frame is the program's, and no frame of the caller's needs dropping.
pub unsafe fn leave(fiber: Current, frame: &mut Frame) -> ! {
    placement::diverge(fiber);
    fiber.carrier().set_mask(ALL);
    LEAVING.fetch_add(1, SeqCst);
    while !is_complete() {
        sys::sleep_on(&STAGE, GATHERING, None);
    }
    net::uncover();
    let mask = signal::hand_over(fiber, frame.registers.sp);
    fiber.withdraw(Attention::all());
    frame.continue_at(site::to_stub(frame.registers.pc));
    // SAFETY: the thread pointer is the caller's own.
    unsafe { arch::thread::set_current(fiber.thread_pointer(), core::ptr::null(), false) };
    signals::set_mask(mask);
    LEAVING.fetch_sub(1, SeqCst);
    // SAFETY: by the caller's promise.
    unsafe { frame.leave() }
}
