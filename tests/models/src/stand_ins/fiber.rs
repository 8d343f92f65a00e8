//! A fiber is a loom thread with the shipped `ParkState`.

use loom::sync::mpsc::{Receiver, Sender, channel};

use super::leak;
use super::scheduler::Worker;
use crate::park_state::ParkState;
use crate::sync::{AtomicBool, SeqCst};

pub enum Flag {
    Bound,
    Tied,
}

pub struct Fiber {
    pub park: ParkState,
    pub has_signal: AtomicBool,
    /// Its place in a run queue. loom fails an execution that ends with a message left over.
    pub run_queue: (Sender<()>, Receiver<()>),
    is_bound: bool,
}

// SAFETY: loom runs one thread at a time.
unsafe impl Sync for Fiber {}

impl Fiber {
    pub fn new(is_bound: bool) -> &'static Self {
        leak(Self {
            park: ParkState::default(),
            has_signal: AtomicBool::new(false),
            run_queue: channel(),
            is_bound,
        })
    }

    pub fn shared() -> &'static Self {
        Self::new(false)
    }

    pub fn is(&self, flag: Flag) -> bool {
        matches!(flag, Flag::Bound) && self.is_bound
    }

    pub fn needs_attention(&self) -> bool {
        self.has_signal.load(SeqCst)
    }

    /// There is one worker, and it never leaves its poller, so it stands for the carrier too.
    pub fn worker(&self) -> Option<&'static Worker> {
        Some(&super::scheduler::WORKER)
    }

    pub fn carrier(&self) -> &Self {
        self
    }
}
