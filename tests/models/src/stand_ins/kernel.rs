//! Just enough of Linux: threads, futexes, kicks, and a clock that stands still unless a model moves it.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::ptr;

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, Yielder};
use loom::sync::atomic::fence;

use super::fiber::Fiber;
use super::leak;
use super::sockets::Sockets;
use crate::sync::{AtomicBool, AtomicU32, SeqCst, StaticUsize};

const STACK_SIZE: usize = 256 << 10;

struct Sleeper {
    word: *const AtomicU32,
    is_timed: bool,
    thread: loom::thread::Thread,
}

#[derive(Default)]
pub struct Kernel {
    pub execution: usize,
    pub sockets: Sockets,
    /// Moves only when a sleep of the monitor's runs out.
    pub now: Cell<u64>,
    /// How many more of the monitor's sleeps run out.
    pub timeouts: Cell<u32>,
    pub have_deadlines_passed: AtomicBool,
    pub fibers: RefCell<Vec<&'static Fiber>>,
    threads: RefCell<Vec<&'static Thread>>,
    sleepers: RefCell<Vec<Sleeper>>,
    /// How many of `threads` have neither ended nor gone to sleep. It is right only while a model's own
    /// threads do not sleep here, so a model that calls `await_quiet` keeps them from it.
    awake: Cell<isize>,
    awaits_quiet: Cell<Option<loom::thread::Thread>>,
    stacks_used: Cell<usize>,
}

thread_local! {
    static KERNEL: Cell<Option<&'static Kernel>> = const { Cell::new(None) };
    /// Each execution uses them again.
    static STACKS: RefCell<Vec<*mut DefaultStack>> = const { RefCell::new(Vec::new()) };
}

loom::thread_local! {
    static THREAD: Cell<Option<&'static Thread>> = Cell::new(None);
}

impl Kernel {
    pub fn boot() {
        static BOOTS: StaticUsize = StaticUsize::new(1);
        super::LEAKED.take();
        KERNEL.set(Some(leak(Self { execution: BOOTS.fetch_add(1, SeqCst), ..Self::default() })));
    }

    pub fn get() -> &'static Self {
        KERNEL.get().expect("`explore` boots it")
    }

    /// It is never dropped, since a thread or a fiber ends by suspending for the last time.
    pub fn coroutine<Y: 'static>(&self, body: impl FnOnce(&Yielder<(), Y>) + 'static) -> Routine<Y> {
        let index = self.stacks_used.replace(self.stacks_used.get() + 1);
        let stack = STACKS.with_borrow_mut(|stacks| {
            if index == stacks.len() {
                stacks.push(Box::into_raw(Box::new(DefaultStack::new(STACK_SIZE).unwrap())));
            }
            stacks[index]
        });
        // SAFETY: it is never freed, and its last user belonged to an execution that is over.
        ManuallyDrop::new(Coroutine::with_stack(unsafe { &mut *stack }, |yielder, ()| body(yielder)))
    }

    /// `FUTEX_WAIT`, with no time limit. `is_timed` only lets `wake_timed` end it.
    pub fn sleep(&self, word: &AtomicU32, value: u32, is_timed: bool) {
        if word.latest() == value {
            self.block(word, is_timed);
        }
    }

    /// Sleeps until `word` is not 0, and makes it 0 again.
    pub fn take_event(&self, word: &AtomicU32) {
        while word.swap(0, SeqCst) == 0 {
            self.block(word, false);
        }
    }

    pub fn post_event(&self, word: &AtomicU32) {
        word.swap(1, SeqCst);
        self.wake_if(|sleeper| ptr::eq(sleeper.word, word));
    }

    pub fn wake(&self, word: &AtomicU32) {
        // Tells loom that the order of this and a `sleep` matters.
        word.latest();
        self.wake_if(|sleeper| ptr::eq(sleeper.word, word));
    }

    /// Ends the sleeps that have a time limit.
    pub fn wake_timed(&self) {
        self.wake_if(|sleeper| sleeper.is_timed);
    }

    pub fn has_sleeper(&self, word: &AtomicU32) -> bool {
        self.sleepers.borrow().iter().any(|sleeper| ptr::eq(sleeper.word, word))
    }

    fn block(&self, word: &AtomicU32, is_timed: bool) {
        self.sleepers.borrow_mut().push(Sleeper { word, is_timed, thread: loom::thread::current() });
        self.stop_running();
        loom::thread::park();
    }

    fn wake_if(&self, test: impl Fn(&Sleeper) -> bool) {
        for sleeper in self.sleepers.borrow_mut().extract_if(.., |sleeper| test(sleeper)) {
            self.awake.set(self.awake.get() + 1);
            sleeper.thread.unpark();
        }
    }

    fn stop_running(&self) {
        fence(SeqCst);
        self.awake.set(self.awake.get() - 1);
        if self.awake.get() == 0
            && let Some(waiting) = self.awaits_quiet.take()
        {
            waiting.unpark();
        }
    }

    /// Waits until every `Thread` has ended or sleeps with nobody left to wake it.
    pub fn await_quiet(&self) {
        if self.awake.get() != 0 {
            self.awaits_quiet.set(Some(loom::thread::current()));
            loom::thread::park();
        }
        fence(SeqCst);
    }

    pub fn kick(&self, tid: i32) {
        let thread = self.threads.borrow()[tid as usize - 1];
        self.post_event(&thread.kicks);
    }
}

pub type Routine<Y> = ManuallyDrop<Coroutine<(), Y, (), &'static mut DefaultStack>>;

/// A kernel thread. It runs in a coroutine, so that it can exit without returning.
#[derive(Default)]
pub struct Thread {
    pub id: i32,
    pub kicks: AtomicU32,
    pub main_fiber: Cell<Option<&'static Fiber>>,
    exit: Cell<Option<*const Yielder<(), ()>>>,
}

impl Thread {
    /// `announce` gets its id before it starts. A model's own thread waits here until nothing more happens.
    pub fn spawn(announce: impl FnOnce(i32), main: impl FnOnce() + 'static) -> i32 {
        let kernel = Kernel::get();
        let thread = leak(Self { id: kernel.threads.borrow().len() as i32 + 1, ..Self::default() });
        kernel.threads.borrow_mut().push(thread);
        announce(thread.id);
        kernel.awake.set(kernel.awake.get() + 1);
        let mut routine = kernel.coroutine(|exit| {
            thread.exit.set(Some(exit));
            main();
        });
        loom::thread::spawn(move || {
            THREAD.with(|current| current.set(Some(thread)));
            routine.resume(());
            kernel.stop_running();
        });
        // loom has five threads, and a carrier that was slow to start would have the monitor make another.
        if THREAD.with(Cell::get).is_none() {
            kernel.await_quiet();
        }
        thread.id
    }

    pub fn current() -> &'static Self {
        THREAD.with(Cell::get).expect("the caller was made by `Thread::spawn`")
    }

    pub fn exit() -> ! {
        // SAFETY: the yielder lives at the top of the caller's stack.
        unsafe { &*Self::current().exit.get().unwrap() }.suspend(());
        unreachable!("nobody resumes a thread that has exited")
    }
}
