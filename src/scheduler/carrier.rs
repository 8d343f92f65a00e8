//! A carrier is a kernel thread that runs fibers. Every kernel thread in the process is one.
//!
//! A `Carrier` is reused but never freed, so a late kick or job is harmless. Its thread has a mapping:
//!
//! ```text
//!   | guard | its own stack | its signal stack | &Carrier | a blank thread descriptor |
//! ```
//!
//! The signal trampoline finds the carrier from the signal stack, so it needs no thread-local storage.

use super::mailbox::Mailbox;
use super::pool::Job;
use super::roster::{self, CARRIERS};
use super::stopwatch::Stopwatch;
use super::{Scheduler, Worker, monitor};
use crate::arch::signal_frame::AltStack;
use crate::arch::state::ThreadState;
use crate::arch::{self, PAGE};
use crate::fiber::{Attention, Fiber, Suspend, TickSamples};
use crate::glibc;
use crate::sync::{
    AtomicBool, AtomicI32, AtomicRef, AtomicU32, AtomicU64, AtomicUsize, ForkChild, Mutex, Relaxed, SeqCst,
};
use crate::sys::held_signals::HeldSignals;
use crate::sys::signals::{self, ALL, SignalSet};
use crate::sys::{self, Result, clock, memory};

/// The mask of a carrier that belongs to no one fiber.
#[inline]
pub fn shared_mask() -> SignalSet {
    ALL & !signals::open_on_workers()
}

const STACK_SIZE: usize = 64 << 10;
/// Odd enough to tell our signal stacks from any that a foreign thread has.
const SIGNAL_STACK_SIZE: usize = (64 << 10) + 0x2c0;
const CARRIER_OFFSET: usize = PAGE + STACK_SIZE + SIGNAL_STACK_SIZE;
const MAPPING_SIZE: usize = CARRIER_OFFSET.next_multiple_of(PAGE) + PAGE;

/// No mask has the bit of `SIGKILL`.
const UNKNOWN_MASK: SignalSet = !0;

#[derive(Default)]
pub struct Carrier {
    tid: AtomicI32,
    /// The same, or 0 while a kick is on its way, so that kicks do not pile up in the user's signal queue.
    kickable: AtomicI32,
    fiber: AtomicRef<Fiber>,
    /// The worker, if any, and the turn under which the fiber was started.
    worker: AtomicRef<Worker>,
    turn: AtomicU64,
    /// The kernel's signal mask for this thread.
    real_mask: AtomicU64,
    /// The signals that arrived while runtime code ran.
    pub recorded: HeldSignals,

    /// The process that its thread made last, or 0 if that has been waited for or is not known.
    pub last_child: AtomicI32,
    /// The ticks when a fiber last looked whether it must still be bound to it.
    pub reconsidered_at: AtomicU64,

    /// For the runs without a worker. Marked when one that computes begins.
    pub(super) samples: TickSamples,
    pub(super) mailbox: Mailbox,
    /// How many changes of credentials it has made.
    pub(super) credentials: AtomicU32,
    /// The ticks at the last call that `counts_quick_call` saw, and how many came in quick succession.
    last_call_at: AtomicU64,
    quick_calls: AtomicU32,
    has_ended_tied_run: AtomicBool,
    is_monitor: AtomicBool,
    role: Mutex<Role>,
    mapping: AtomicUsize,
}

/// What a new carrier does.
#[derive(Clone, Copy, Default)]
pub(super) enum Role {
    /// Takes jobs from a scheduler, this one first.
    Pooled(&'static Scheduler, Option<Job>),
    Monitor(&'static Scheduler),
    /// Runs one bound fiber, once it is in the mailbox.
    #[default]
    Dedicated,
}

impl Carrier {
    fn allocate(role: Role) -> Result<&'static Self> {
        let base = memory::map(MAPPING_SIZE)?;
        let carrier = roster::take_unused();
        carrier.mapping.store(base, Relaxed);
        *carrier.role.lock() = role;
        carrier.is_monitor.store(matches!(role, Role::Monitor(_)), Relaxed);
        carrier.fiber.set(None);
        carrier.worker.set(None);
        carrier.note_mask(None);
        carrier.recorded.clear();
        carrier.samples.clear();
        carrier.has_ended_tied_run.store(false, Relaxed);
        // SAFETY: the mapping is new and ours.
        unsafe {
            ((base + CARRIER_OFFSET) as *mut &Self).write(carrier);
            memory::guard(base, PAGE).inspect_err(|_| carrier.discard())?;
        }
        Ok(carrier)
    }

    /// # Safety
    /// No thread is running on it.
    pub(super) unsafe fn discard(&'static self) {
        // SAFETY: by the caller's promise.
        let _ = unsafe { memory::unmap(self.base(), MAPPING_SIZE) };
        roster::give_back(self);
    }

    fn base(&self) -> usize {
        self.mapping.load(Relaxed)
    }

    pub fn stack_top(&self) -> usize {
        self.base() + PAGE + STACK_SIZE
    }

    pub fn signal_stack(&self) -> AltStack {
        AltStack { base: self.stack_top(), flags: 0, size: SIGNAL_STACK_SIZE }
    }

    /// The carrier whose signal stack this is.
    ///
    /// # Safety
    /// `stack` is the calling thread's signal stack, as the kernel has it.
    pub unsafe fn owning(stack: &AltStack) -> Option<&'static Self> {
        // SAFETY: a stack of this size is ours, and its thread is the caller or the caller's parent.
        (stack.size == SIGNAL_STACK_SIZE).then(|| unsafe { *((stack.base + stack.size) as *const &Self) })
    }

    /// Makes the calling kernel thread the carrier of `fiber`. Returns the signal stack that it had.
    pub fn adopt_caller(fiber: &'static Fiber) -> Result<AltStack> {
        let carrier = Self::allocate(Role::Dedicated)?;
        // SAFETY: the mapping lasts until the thread exits; on failure nothing has used it.
        let old =
            unsafe { signals::set_alt_stack(&carrier.signal_stack()).inspect_err(|_| carrier.discard()) }?;
        carrier.tid.store(sys::gettid(), Relaxed);
        carrier.allow_kicks();
        CARRIERS.lock().insert(carrier.tid(), carrier);
        carrier.take_on(fiber);
        Ok(old)
    }

    /// Starts a kernel thread with the rights of this one, which is the caller.
    pub(super) fn spawn(&self, role: Role) -> Result<&'static Self> {
        let child = Self::allocate(role)?;
        let mut carriers = CARRIERS.lock();
        let mask = signals::set_mask(ALL);
        child.credentials.store(self.credentials.load(Relaxed), Relaxed);
        let (blank, address) = (
            child.base() + MAPPING_SIZE - glibc::DESCRIPTOR.end as usize,
            core::ptr::from_ref(child) as usize,
        );
        // SAFETY: the stack is new, and the child waits for the lock before it can exit.
        let spawned =
            unsafe { arch::thread::spawn(child.stack_top(), blank, child.tid.as_ptr(), Self::main, address) };
        signals::set_mask(mask);
        // SAFETY: it did not start.
        let tid = spawned.inspect_err(|_| unsafe { child.discard() })?;
        carriers.insert(tid as i32, child);
        Ok(child)
    }

    /// Starts a kernel thread for one bound fiber, which `placement::start_on_carrier` then supplies.
    pub fn spawn_dedicated(&self) -> Result<&'static Self> {
        self.spawn(Role::Dedicated)
    }

    pub(super) fn start_dedicated(&self, fiber: &'static Fiber) {
        self.mailbox.post(Some(Job::Fiber(fiber)));
    }

    extern "C" fn main(address: usize) -> ! {
        // SAFETY: `spawn` passed the carrier.
        let carrier = unsafe { &*(address as *const Self) };
        // SAFETY: the mapping lasts until this thread exits.
        if let Err(error) = unsafe { signals::set_alt_stack(&carrier.signal_stack()) } {
            panic!("cannot set a signal stack: {}", sys::describe(error));
        }
        carrier.allow_kicks();
        carrier.set_mask(shared_mask());
        let role = *carrier.role.lock();
        match role {
            Role::Pooled(scheduler, job) => {
                scheduler.monitor.wakeup.reporting_death(|| scheduler.run_jobs(carrier, job))
            }
            Role::Monitor(scheduler) => monitor::watch(scheduler, carrier),
            Role::Dedicated => {
                if let Some(job) = carrier.mailbox.wait(|| ()) {
                    job.run(carrier);
                }
            }
        }
        // SAFETY: this is its thread.
        unsafe { carrier.exit(0) }
    }

    /// # Safety
    /// The caller is this carrier's thread, and nothing on its stacks is needed again.
    pub unsafe fn exit(&'static self, status: usize) -> ! {
        signals::set_mask(ALL);
        let base = self.base();
        roster::retire(self);
        // SAFETY: signals are blocked, and nobody else knows the mapping.
        unsafe { arch::thread::unmap_and_exit(base, MAPPING_SIZE, status) }
    }

    #[inline]
    pub fn tid(&self) -> i32 {
        self.tid.load(Relaxed)
    }

    #[inline]
    pub fn fiber(&self) -> Option<&'static Fiber> {
        self.fiber.get()
    }

    /// The fiber that its worker ran last, which may have ended since.
    pub fn last_fiber(&self) -> Option<&'static Fiber> {
        self.worker.get()?.running.get()
    }

    pub(super) fn is_monitor(&self) -> bool {
        self.is_monitor.load(Relaxed)
    }

    /// Makes its thread enter the signal trampoline, unless it is about to. Any thread may call it.
    pub fn kick(&self) {
        if let tid @ 1.. = self.kickable.swap(0, SeqCst) {
            signals::kick(tid);
        }
    }

    /// Called by its own thread, before it looks for the reason of a kick.
    pub fn allow_kicks(&self) {
        self.kickable.store(self.tid(), SeqCst);
    }

    /// Runs `exec`, whose new program a kick would kill. `None` if one is on its way.
    pub fn without_kicks<T>(&self, exec: impl FnOnce() -> T) -> Option<T> {
        let result = (self.kickable.swap(0, SeqCst) != 0).then(exec)?;
        // Makes up for any that were not sent.
        signals::kick(self.tid());
        Some(result)
    }

    /// The kernel's signal mask for its thread, if that is known.
    #[inline]
    pub fn real_mask(&self) -> Option<SignalSet> {
        Some(self.real_mask.load(Relaxed)).filter(|&mask| mask != UNKNOWN_MASK)
    }

    #[inline]
    pub fn note_mask(&self, mask: Option<SignalSet>) {
        self.real_mask.store(mask.unwrap_or(UNKNOWN_MASK), Relaxed);
    }

    /// Called by its own thread.
    pub fn set_mask(&self, mask: SignalSet) {
        self.note_mask(Some(mask));
        signals::set_mask(mask);
    }

    /// For a fiber that suspends on its way into a handler, when every signal is still blocked.
    pub(super) fn restore_shared_mask(&self) {
        if self.real_mask() != Some(shared_mask()) {
            self.set_mask(shared_mask());
        }
    }

    /// Counts a call by a fiber that has no worker. True at the end of a run of calls with little between them.
    pub(super) fn counts_quick_call(&self) -> bool {
        const RUN: u32 = 32;
        let now = clock::ticks();
        let is_quick = clock::between(self.last_call_at.load(Relaxed), now) < monitor::SLICE / 4;
        let count = if is_quick { self.quick_calls.load(Relaxed) + 1 } else { 0 };
        self.last_call_at.store(now, Relaxed);
        self.quick_calls.store(count % RUN, Relaxed);
        count == RUN
    }

    /// Lets the worker's next tied fiber run, since this carrier's is being bound.
    pub(super) fn end_tied_run_early(&self, worker: &'static Worker) {
        self.has_ended_tied_run.store(true, Relaxed);
        worker.end_tied_run();
    }

    /// Whether that happened during the run that has just ended.
    pub(super) fn take_ended_tied_run(&self) -> bool {
        self.has_ended_tied_run.swap(false, Relaxed)
    }

    /// The worker that the running fiber is holding up, and the turn. The monitor may end it at any time.
    #[inline]
    pub(super) fn turn(&self) -> Option<(&'static Worker, u64)> {
        let turn = self.turn.load(Relaxed);
        self.worker.get().filter(|worker| worker.turn.current() == turn).map(|worker| (worker, turn))
    }

    /// The turn that it began last, which may be over.
    #[inline]
    pub(super) fn last_turn(&self) -> u64 {
        self.turn.load(Relaxed)
    }

    #[inline]
    pub(super) fn worker(&self) -> Option<&'static Worker> {
        self.turn().map(|(worker, _)| worker)
    }

    #[inline]
    fn take_on(&'static self, fiber: &'static Fiber) {
        fiber.scheduling.carrier.set(Some(self));
        self.fiber.set(Some(fiber));
        fiber.set_running_on(Some(self.tid()));
        // Pairs with the wake in `interrupt`: either it sees whom to kick, or the gate sees its attention bit.
        fiber.scheduling.park.consume();
    }

    #[inline]
    pub(super) fn put_down(&self, fiber: &Fiber) {
        self.fiber.set(None);
        fiber.set_running_on(None);
        if self.recorded.set() != 0 {
            self.pass_on_recorded(fiber);
        }
    }

    /// Moves the recorded signals to the fiber's queue.
    #[cold]
    fn pass_on_recorded(&self, fiber: &Fiber) {
        while let Some(info) = self.recorded.take(!0) {
            fiber.pending.lock().accept(info);
        }
        // They may have come after the fiber's last look. The fiber is not parked yet, and now won't be.
        fiber.demand(Attention::SIGNAL);
        fiber.scheduling.park.wake();
    }

    /// Runs a fiber with no worker, until it suspends.
    #[inline(never)]
    pub(super) fn run_without_worker(&'static self, fiber: &'static Fiber) {
        let why = self.run(fiber, None, &mut Stopwatch::start(), &mut ThreadState::read());
        super::park::commit(fiber, why, None);
    }

    /// Runs a fiber until it suspends, and leaves its turn on `worker` for the caller to end.
    #[inline(always)]
    pub(super) fn run(
        &'static self,
        fiber: &'static Fiber,
        worker: Option<&'static Worker>,
        stopwatch: &mut Stopwatch,
        state: &mut ThreadState,
    ) -> Suspend {
        fiber.cpu.start_run(stopwatch.now);
        self.take_on(fiber);
        self.worker.set(worker);
        match worker {
            Some(worker) => self.turn.store(worker.begin_turn(fiber), Relaxed),
            None => self.begin_run_without_worker(fiber),
        }
        if fiber.usage.has_ledger() {
            fiber.open_run(self.tid());
        }
        // SAFETY: the fiber came from a run queue or a mailbox, which hold it only while nobody runs it.
        let why = unsafe { fiber.resume(state) };
        if fiber.usage.has_ledger() {
            fiber.close_run(self.tid(), why);
        }
        let has_worker = self.turn().is_some();
        self.put_down(fiber);
        if stopwatch.lap(fiber, (!has_worker).then(|| self.tid())) < monitor::SLICE {
            fiber.scheduling.is_cpu_bound.store(false, Relaxed);
        }
        why
    }

    #[inline(never)]
    fn begin_run_without_worker(&self, fiber: &Fiber) {
        fiber.cpu.follow_carrier(clock::cpu_time(Some(self.tid())).unwrap_or(0));
        if fiber.scheduling.is_cpu_bound.load(Relaxed) {
            self.samples.mark(self.tid());
        }
    }

    pub(super) fn after_fork(&'static self, child: &ForkChild) {
        self.tid.store(sys::gettid(), Relaxed);
        self.allow_kicks();
        self.worker.set(None);
        self.is_monitor.store(false, Relaxed);
        self.mailbox.after_fork(child);
        if let Some(fiber) = self.fiber() {
            self.take_on(fiber);
        }
        roster::after_fork(child, self);
    }
}
