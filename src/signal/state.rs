//! The part of a fiber that says how it takes signals.

use crate::arch::signal_frame::AltStack;
use crate::fiber::{Current, Fiber, Part, part};
use crate::sync::{AtomicBool, AtomicI32, AtomicU64, AtomicUsize, Relaxed, SeqCst};
use crate::sys::signals::{ALL, SignalSet};
use crate::sys::table::Zeroable;

pub struct Signals {
    mask: AtomicU64,
    /// The mask to go back to after a call, such as `ppoll`, that sets one for its duration. It has the
    /// bit of `SIGKILL` set, so that 0 means none.
    saved_mask: AtomicU64,
    /// The signals that its `sigtimedwait` is waiting for.
    awaited: AtomicU64,
    stack_base: AtomicUsize,
    stack_size: AtomicUsize,
    stack_flags: AtomicI32,
    /// glibc has sent it `SIGSETXID`. Another thread sets this.
    answers_setxid: AtomicBool,
}

// SAFETY: atomic integers.
unsafe impl Zeroable for Signals {}

impl Part for part::Signals {
    type State = Signals;

    #[inline]
    fn reset(
        Signals { mask, saved_mask, awaited, stack_base, stack_size, stack_flags, answers_setxid }: &Signals,
    ) {
        mask.store(0, Relaxed);
        saved_mask.store(0, Relaxed);
        awaited.store(0, Relaxed);
        stack_base.store(0, Relaxed);
        stack_size.store(0, Relaxed);
        stack_flags.store(0, Relaxed);
        answers_setxid.store(false, Relaxed);
    }
}

impl Fiber {
    #[inline]
    pub fn signal_mask(&self) -> SignalSet {
        self.signals.mask.load(SeqCst)
    }

    /// The signals that it need not be told of.
    #[inline]
    pub(super) fn unwanted_signals(&self) -> SignalSet {
        self.signal_mask() & !self.signals.awaited.load(SeqCst)
    }

    /// Called before glibc signals it to repeat a change of credentials, which glibc makes one at a time.
    pub fn expect_setxid(&self) {
        self.signals.answers_setxid.store(true, SeqCst);
    }

    /// Only for a fiber that nobody can find yet.
    #[inline]
    pub(crate) fn set_first_signal_mask(&self, mask: SignalSet) {
        self.signals.mask.store(mask, Relaxed);
    }
}

impl Current {
    /// Returns the old one. It is a full fence, which senders of signals rely on.
    #[inline]
    pub(super) fn replace_mask(self, mask: SignalSet) -> SignalSet {
        self.signals.mask.swap(mask, SeqCst)
    }

    /// Runs `wait`, during which senders interrupt the fiber for a signal in `set`.
    pub(super) fn awaiting<T>(self, set: SignalSet, wait: impl FnOnce() -> T) -> T {
        self.signals.awaited.store(set, SeqCst);
        let result = wait();
        self.signals.awaited.store(0, Relaxed);
        result
    }

    pub(super) fn save_mask(self, mask: SignalSet) {
        self.signals.saved_mask.store(mask | !ALL, Relaxed);
    }

    pub(super) fn take_saved_mask(self) -> Option<SignalSet> {
        let saved = self.signals.saved_mask.load(Relaxed);
        self.signals.saved_mask.store(0, Relaxed);
        (saved != 0).then_some(saved & ALL)
    }

    pub(super) fn alt_stack(self) -> AltStack {
        let Signals { stack_base, stack_size, stack_flags, .. } = &self.signals;
        AltStack {
            base: stack_base.load(Relaxed),
            flags: stack_flags.load(Relaxed),
            size: stack_size.load(Relaxed),
        }
    }

    pub(super) fn set_alt_stack(self, stack: AltStack) {
        self.signals.stack_base.store(stack.base, Relaxed);
        self.signals.stack_flags.store(stack.flags, Relaxed);
        self.signals.stack_size.store(stack.size, Relaxed);
    }

    /// Whether the change of credentials that it is making is one that another thread asked it for.
    pub fn end_answering_setxid(self) -> bool {
        self.signals.answers_setxid.swap(false, SeqCst)
    }
}
