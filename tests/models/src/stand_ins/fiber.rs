//! A fiber is a coroutine, with the shipped attention word and the scheduler's shipped part.

#[path = "../../../../src/fiber/attention.rs"]
mod attention;

use std::cell::{Cell, RefCell};
use std::ops::Deref;

pub use attention::Attention;
use corosensei::Yielder;
use corosensei::stack::StackPointer;

use super::kernel::{Kernel, Routine, Thread};
use super::leak;
use crate::arch::state::ThreadState;
use crate::scheduler::{Carrier, Lifecycle, Scheduling, Worker, placement};
use crate::sync::{AtomicI32, AtomicU32, Release, SeqCst};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Suspend {
    Park,
    Yield,
    GiveWay(Stage),
    Exit,
    Roam,
    GoHome,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Stage {
    #[default]
    Program,
    Call,
}

/// Why the coroutine has stopped.
enum Pause {
    Suspended(Suspend),
    /// The main thread wants this run under it.
    Under(Box<dyn FnOnce()>),
}

pub trait Part {
    type State;

    fn reset(state: &Self::State);
}

pub mod part {
    pub enum Scheduling {}
}

#[derive(Default)]
struct Header {
    attention: AtomicU32,
    running_on: AtomicI32,
}

#[derive(Default)]
pub struct Fiber {
    gate: Header,
    pub scheduling: Scheduling,
    pub usage: usage::Usage,
    pub cpu: CpuTime,
    pub pending: PendingSignals,
    id: Cell<i32>,
    own_tid: AtomicI32,
    routine: RefCell<Option<Routine<Pause>>>,
    yielder: Cell<Option<*const Yielder<(), Pause>>>,
    /// Written at both ends of each run. loom reports two runs that are not ordered.
    stack: loom::cell::UnsafeCell<()>,
    pub has_ended: Cell<bool>,
}

// SAFETY: loom runs one thread at a time.
unsafe impl Sync for Fiber {}

impl Fiber {
    fn create() -> &'static Self {
        let mut fibers = Kernel::get().fibers.borrow_mut();
        let fiber = leak(Self { id: Cell::new(registry::FIRST_ID + fibers.len() as i32), ..Self::default() });
        fibers.push(fiber);
        drop(fibers);
        part::Scheduling::reset(&fiber.scheduling);
        fiber
    }

    /// Runs `body` once it is started, and then ends as `src/thread/exit.rs` has it.
    pub fn new(body: impl FnOnce(Current) + 'static) -> &'static Self {
        let fiber = Current(Self::create());
        *fiber.routine.borrow_mut() = Some(Kernel::get().coroutine(move |yielder| {
            fiber.yielder.set(Some(yielder));
            body(fiber);
            assert!(!fiber.has_ended.replace(true));
            placement::come_home(fiber);
            if !fiber.is_bound() {
                crate::scheduler::exit(fiber);
            }
            placement::end_bound(fiber);
            // SAFETY: this is the carrier's thread, and nothing on its stacks is needed again.
            unsafe { fiber.carrier().exit(0) }
        }));
        *fiber
    }

    /// Stands for a thread of the model's own, which parks in the kernel.
    pub fn of_thread() -> Current {
        let fiber = Current(Self::create());
        placement::start_without_carrier(fiber);
        fiber
    }

    /// Runs the fiber as the main thread, on a new kernel thread.
    pub fn start_as_main(&'static self) {
        let main = move || {
            Thread::current().main_fiber.set(Some(self));
            Carrier::adopt_caller(self).unwrap();
            Current(self).carrier().set_mask(0);
            placement::start_as_main(Current(self));
            let Pause::Under(home_loop) = self.run() else { panic!("it suspended with no carrier under it") };
            home_loop();
        };
        Thread::spawn(drop, main);
    }

    fn run(&self) -> Pause {
        self.stack.with_mut(|_| ());
        let mut routine = self.routine.try_borrow_mut().expect("two carriers run one fiber");
        assert!(!self.has_ended.get() || self.is_main(), "a fiber runs after its exit");
        let pause = routine.as_mut().unwrap().resume(()).as_yield().unwrap();
        self.stack.with_mut(|_| ());
        pause
    }

    fn pause(&self, pause: Pause) {
        // SAFETY: the yielder lives at the top of the fiber's stack.
        unsafe { &*self.yielder.get().unwrap() }.suspend(pause);
    }

    pub fn step_aside(&self, under: Box<dyn FnOnce()>) {
        self.pause(Pause::Under(under));
    }

    pub unsafe fn resume(&self, _: &mut ThreadState) -> Suspend {
        let Pause::Suspended(why) = self.run() else { panic!("a home has two loops") };
        why
    }

    pub unsafe fn launch(&self, _: StackPointer, _: impl FnOnce(Current)) {}

    pub fn is_launched(&self) -> bool {
        true
    }

    pub fn id(&self) -> i32 {
        self.id.get()
    }

    pub fn own_tid(&self) -> Option<i32> {
        Some(self.own_tid.load(SeqCst)).filter(|&tid| tid != 0)
    }

    pub fn running_on(&self) -> Option<i32> {
        Some(self.gate.running_on.load(SeqCst)).filter(|&tid| tid != 0)
    }

    pub fn set_running_on(&self, tid: Option<i32>) {
        self.gate.running_on.store(tid.unwrap_or(0), Release);
    }

    pub fn is_in_runtime(&self) -> bool {
        false
    }

    pub fn open_run(&self, _: i32) {}

    pub fn close_run(&self, _: i32, _: Suspend) {}

    pub fn prefetch(&self) {}

    pub fn prefetch_stack(&self) {}
}

impl Lifecycle for Fiber {
    unsafe fn exited(fiber: &'static Fiber, _: Option<&'static Worker>) {
        fiber.worker().unwrap().scheduler().leave();
    }

    unsafe fn killed(_: &'static Fiber) {
        unreachable!("no kernel thread is killed")
    }

    fn left_scheduler(_: Current) {}

    fn reconsider(_: Current) {}
}

#[derive(Clone, Copy)]
pub struct Current(&'static Fiber);

impl Deref for Current {
    type Target = &'static Fiber;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl Current {
    pub unsafe fn suspend(self, why: Suspend) {
        self.pause(Pause::Suspended(why));
    }

    pub fn give_identity_to_carrier(self) {}

    pub fn take_identity_from_carrier(self) {}
}

#[derive(Default)]
pub struct CpuTime;

impl CpuTime {
    pub fn is_watched() -> bool {
        false
    }

    pub fn switched_at(&self) -> u64 {
        0
    }

    pub fn used(&self) -> u64 {
        0
    }

    pub fn current_run(&self, _: u64, _: Option<i32>) -> u64 {
        0
    }

    pub fn start_run(&self, _: u64) {}

    pub fn end_run(&self, _: u64, _: u64) {}

    pub fn follow_carrier(&self, _: u64) {}

    pub fn stop_following(&self) {}

    pub fn follows_carrier(&self) -> bool {
        false
    }
}

pub mod usage {
    #[derive(Default)]
    pub struct Usage;

    impl Usage {
        pub fn has_ledger(&self) -> bool {
            false
        }

        pub fn add_system_time(&self, _: u64) {}
    }
}

#[derive(Default)]
pub struct TickSamples;

impl TickSamples {
    pub fn clear(&self) {}

    pub fn mark(&self, _: i32) {}

    pub fn system_time(&self, _: i32, _: u64) -> u64 {
        0
    }

    pub fn end_run(&self, _: i32, _: u64) -> u64 {
        0
    }
}

#[derive(Default)]
pub struct PendingSignals;

impl PendingSignals {
    pub fn lock(&self) -> &Self {
        self
    }

    pub fn accept(&self, (): ()) {}

    pub fn move_to_kernel(&self, _: u64, _: i32) {}
}

/// Takes its lock wherever `src/fiber/registry.rs` does.
pub mod registry {
    use super::{Fiber, Kernel, SeqCst};
    use crate::sync::{GlobalLock, Rank};

    pub const FIRST_ID: i32 = 1 << 22;

    static LOCK: GlobalLock<{ Rank::Fibers as usize }, ()> = GlobalLock::new(());

    pub fn is_virtual(id: i32) -> bool {
        id >= FIRST_ID
    }

    pub fn set_own_tid(fiber: &Fiber, tid: i32, then: impl FnOnce()) {
        let _held = LOCK.lock();
        fiber.own_tid.store(tid, SeqCst);
        then();
    }

    pub fn clear_own_tid_if(fiber: &Fiber, may_go: impl FnOnce() -> bool) -> bool {
        let _held = LOCK.lock();
        may_go() && fiber.own_tid.swap(0, SeqCst) != 0
    }

    pub fn take_real_id(fiber: &Fiber, tid: i32) {
        set_own_tid(fiber, tid, || fiber.id.set(tid));
    }

    pub fn with<R>(id: i32, visit: impl FnOnce(&'static Fiber) -> R) -> Option<R> {
        let _held = LOCK.lock();
        let found = Kernel::get().fibers.borrow().iter().copied().find(|fiber| fiber.id() == id);
        found.map(visit)
    }

    pub fn with_all<R>(_: impl FnOnce(&mut dyn Iterator<Item = &'static Fiber>) -> R) -> R {
        unreachable!("a kernel thread can always be made")
    }
}

pub mod rseq {
    pub fn unregister(_: super::Current) -> bool {
        true
    }
}

pub mod stacks {
    pub const WARM_WHEN_IDLE: usize = 0;

    pub fn trim(_: usize) -> bool {
        false
    }

    pub fn trim_unused() -> bool {
        false
    }
}
