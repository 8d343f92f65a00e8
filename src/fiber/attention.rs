//! The attention word: what a fiber must do before its program code continues.
//!
//! Any thread may set a bit, and only the fiber acts on it. The gate looks at the word on its way out.

use bitflags::bitflags;

use super::{Current, Fiber};
use crate::sync::{AtomicU32, SeqCst};

bitflags! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Attention: u32 {
        /// A signal that it does not block is in its queue.
        const SIGNAL = 1;
        /// Its carrier has recorded a signal, or the carrier's signal mask is out of date.
        const RECORDED = 1 << 1;
        /// A signal that it does not block may be pending for the process.
        const PROCESS_SIGNAL = 1 << 2;
        /// The system has no more kernel threads to give, so it must let other fibers use its carrier.
        const YIELD = 1 << 3;
        // The rest ask for a change of placement.
        /// The main thread must come back to its own kernel thread.
        const RECALL = 1 << 4;
        const PIN = 1 << 5;
        /// Its kernel thread's settings are changing, so it must also leave its scheduler.
        const DIVERGE = 1 << 6;
        const UNHOOK = 1 << 7;
        const REHOOK = 1 << 8;
        /// A reason for being bound may have ended.
        const RECONSIDER = 1 << 9;
        /// It must become a plain kernel thread, which it can only at the gate.
        const LEAVE = 1 << 10;
    }
}

impl Fiber {
    #[inline]
    pub fn attention(&self) -> Attention {
        Attention::from_bits_retain(self.gate.attention.load(SeqCst))
    }

    #[inline]
    pub fn needs_attention(&self) -> bool {
        !self.attention().is_empty()
    }

    /// Only sets the bits. `scheduler::interrupt` also makes another fiber look at them.
    pub fn demand(&self, attention: Attention) {
        self.gate.attention.fetch_or(attention.bits(), SeqCst);
    }

    /// Clears the bits, and returns those of them that were set.
    pub fn withdraw(&self, attention: Attention) -> Attention {
        Attention::from_bits_retain(self.gate.attention.fetch_and(!attention.bits(), SeqCst)) & attention
    }
}

impl Current {
    /// For `arch::interruptible`.
    #[inline]
    pub(crate) fn attention_word(self) -> &'static AtomicU32 {
        &self.0.gate.attention
    }
}
