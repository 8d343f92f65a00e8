//! A fiber is one thread of the program. Its stack and thread-local storage are glibc's own.
//!
//! A `Fiber` is made of parts, each private to the module that keeps it true. Its memory is reused
//! but never unmapped, and every field that another thread can reach is atomic, so a late wake-up is harmless.

mod attention;
mod cpu_time;
mod identity;
mod ledger;
mod name;
mod pending;
pub mod registry;
mod room;
pub mod rseq;
pub mod stacks;
mod switch;
mod tick_samples;
pub mod usage;

use core::marker::PhantomData;
use core::mem::offset_of;
use core::ops::Deref;

pub use attention::Attention;
pub use cpu_time::CpuTime;
pub use identity::Borrowers;
pub use ledger::Counter;
pub use name::{NAME_SIZE, Name, Printable};
pub use pending::PendingSignals;
pub use switch::{Stage, Suspend};
pub use tick_samples::TickSamples;

use crate::arch::gate::{Frame, Header};
use crate::arch::stack;
use crate::sync::{AtomicUsize, Relaxed, Release, SeqCst};
use crate::sys::table::Zeroable;

/// A part of a fiber whose type a higher layer supplies, by implementing this for one of the names in `part`.
pub trait Part {
    type State: Zeroable + Sync;

    /// Prepares it for a new fiber. A late waker of the old one may be touching it.
    fn reset(state: &Self::State);
}

pub mod part {
    /// Where it runs, and whether it is parked.
    pub enum Scheduling {}
    /// Its signal mask and alternate stack.
    pub enum Signals {}
    /// How it was made, and what must happen when it ends.
    pub enum Life {}
}

/// What a call and a switch touch comes first.
#[repr(C, align(64))]
pub struct Fiber {
    gate: Header,
    /// The gate's frame for the call that it is in. An odd stack address if it came another way.
    frame: AtomicUsize,
    room: room::Room,
    pub(crate) scheduling: <part::Scheduling as Part>::State,
    switch: switch::Switch,
    pub usage: usage::Usage,
    pub cpu: CpuTime,
    identity: identity::Identity,
    pub(crate) signals: <part::Signals as Part>::State,
    pub(crate) pending: PendingSignals,
    pub(crate) life: <part::Life as Part>::State,
    spare_stack: room::SpareStack,
}

// A million threads pay for every line.
const _: () = assert!(size_of::<Fiber>() <= 6 * crate::arch::CACHE_LINE);

// SAFETY: atomics, unlocked mutexes, `None`s with a guaranteed niche, and parts that promise the same.
unsafe impl Zeroable for Fiber {}

/// Where tools that read the process from outside find the private fields.
pub(crate) mod offsets {
    use super::{Fiber, identity::Identity, offset_of, switch::Switch};

    pub const ID: usize = offset_of!(Fiber, identity) + Identity::ID;
    pub const NAME: usize = offset_of!(Fiber, identity) + Identity::NAME;
    pub const IN_RUNTIME: usize = offset_of!(Fiber, gate.in_runtime);
    pub const RUNNING_ON: usize = offset_of!(Fiber, gate.running_on);
    pub const FRAME: usize = offset_of!(Fiber, frame);
    pub const COROUTINE: usize = offset_of!(Fiber, switch) + Switch::COROUTINE;
}

impl Fiber {
    /// # Safety
    /// The header is a fiber's.
    #[inline]
    pub unsafe fn from_header(header: &'static Header) -> &'static Self {
        // SAFETY: by the caller's promise; it is the first field.
        unsafe { &*core::ptr::from_ref(header).cast() }
    }

    #[inline]
    fn reset(&self) {
        let Self {
            gate,
            frame,
            room,
            scheduling,
            switch,
            usage,
            cpu,
            identity,
            signals,
            pending,
            life,
            spare_stack,
        } = self;
        gate.reset();
        frame.store(0, Relaxed);
        room.set(0..0);
        part::Scheduling::reset(scheduling);
        switch.reset();
        usage.reset();
        cpu.reset();
        identity.reset();
        part::Signals::reset(signals);
        part::Life::reset(life);
        // These were emptied when the last fiber ended.
        let _ = (pending, spare_stack);
    }

    #[inline]
    pub(crate) fn header(&self) -> &Header {
        &self.gate
    }

    /// The kernel thread that is running it now.
    #[inline]
    pub fn running_on(&self) -> Option<i32> {
        Some(self.gate.running_on.load(SeqCst)).filter(|&tid| tid != 0)
    }

    #[inline]
    pub(crate) fn set_running_on(&self, tid: Option<i32>) {
        self.gate.running_on.store(tid.unwrap_or(0), Release);
    }

    /// While this holds, a signal is only recorded.
    #[inline]
    pub fn is_in_runtime(&self) -> bool {
        self.gate.in_runtime.load(Relaxed)
    }
}

/// The fiber that the caller is. Only it can suspend itself or change its placement, and other
/// threads, which have a `&Fiber`, can only ask it to.
#[derive(Clone, Copy)]
pub struct Current(&'static Fiber, PhantomData<*const ()>);

impl Deref for Current {
    type Target = &'static Fiber;

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl Current {
    /// # Safety
    /// The caller is this fiber, or the signal trampoline on the kernel thread that is running it.
    #[inline(always)]
    pub unsafe fn new(fiber: &'static Fiber) -> Self {
        Self(fiber, PhantomData)
    }

    #[inline]
    pub fn is(self, other: &Fiber) -> bool {
        core::ptr::eq(self.0, other)
    }

    #[inline(always)]
    pub(crate) fn set_in_runtime(self, is_in_runtime: bool) {
        self.gate.in_runtime.store(is_in_runtime, Relaxed);
    }

    /// Notes where the program's registers are, or only where its stack is, for prefetching and for `eastio dump`.
    #[inline(always)]
    pub(crate) fn note_entry(self, frame: Option<&Frame>) {
        self.frame
            .store(frame.map_or(stack::pointer() | 1, |frame| core::ptr::from_ref(frame) as usize), Relaxed);
    }
}
