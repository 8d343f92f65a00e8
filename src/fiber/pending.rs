//! The signals that wait for one fiber.

use alloc::boxed::Box;
use alloc::collections::VecDeque;

use rustix::process::{Resource, getrlimit};

use crate::arch::signal_frame::SignalInfo;
use crate::sync::{AtomicU64, ForkChild, Mutex, MutexGuard, Relaxed, SeqCst};
use crate::sys::signals::{self, FIRST_REALTIME, SignalSet, bit};
use crate::sys::{Errno, Result};

/// The signals in every fiber's queue, which count against `RLIMIT_SIGPENDING`.
static QUEUED: AtomicU64 = AtomicU64::new(0);

#[derive(Default)]
pub struct Queue(VecDeque<SignalInfo>);

pub struct PendingSignals {
    set: AtomicU64,
    /// Boxed, since most fibers never get a signal.
    queue: Mutex<Option<Box<Queue>>>,
}

pub struct Locked<'a> {
    set: &'a AtomicU64,
    queue: MutexGuard<'a, Option<Box<Queue>>>,
}

impl PendingSignals {
    #[inline]
    pub fn set(&self) -> SignalSet {
        self.set.load(SeqCst)
    }

    pub fn lock(&self) -> Locked<'_> {
        Locked { set: &self.set, queue: self.queue.lock() }
    }

    pub fn exist_anywhere() -> bool {
        QUEUED.load(Relaxed) != 0
    }

    /// Moves the signals in `set` to the kernel's queue for the calling thread, which blocks them.
    pub fn move_to_kernel(&self, set: SignalSet, tid: i32) {
        let mut queue = self.lock();
        while let Some(info) = queue.take(set) {
            if signals::send(tid, &info).is_err() {
                return queue.accept(info);
            }
        }
    }

    pub(super) fn after_fork(&self, child: &ForkChild) {
        self.queue.reset(child, None);
        self.set.store(0, Relaxed);
        QUEUED.store(0, Relaxed);
    }
}

impl Locked<'_> {
    /// Queues a new signal, within the limit.
    pub fn push(&mut self, info: SignalInfo) -> Result<()> {
        let is_full =
            || getrlimit(Resource::Sigpending).current.is_some_and(|limit| QUEUED.load(Relaxed) >= limit);
        if info.signal >= FIRST_REALTIME && is_full() {
            return Err(Errno::AGAIN);
        }
        self.accept(info);
        Ok(())
    }

    /// Queues a signal that the kernel has already accepted.
    pub fn accept(&mut self, info: SignalInfo) {
        let was_pending = self.set.fetch_or(bit(info.signal), SeqCst) & bit(info.signal) != 0;
        if info.signal >= FIRST_REALTIME || !was_pending {
            self.queue.get_or_insert_default().0.push_back(info);
            QUEUED.fetch_add(1, Relaxed);
        }
    }

    /// The member of `among` that Linux would deliver first.
    pub fn first(&self, among: SignalSet) -> Option<i32> {
        signals::first(self.set.load(Relaxed) & among)
    }

    pub fn take(&mut self, among: SignalSet) -> Option<SignalInfo> {
        let signal = self.first(among)?;
        let Queue(queue) = self.queue.as_deref_mut()?;
        let info = queue.remove(queue.iter().position(|info| info.signal == signal)?);
        QUEUED.fetch_sub(1, Relaxed);
        if !queue.iter().any(|info| info.signal == signal) {
            self.set.fetch_and(!bit(signal), SeqCst);
        }
        if queue.is_empty() {
            *self.queue = None;
        }
        info
    }

    pub fn discard(&mut self, set: SignalSet) {
        while self.take(set).is_some() {}
    }
}
