//! The part of a fiber that records how it was made, what it inherited, and what its end must do.

use core::mem::offset_of;

use super::Creation;
use crate::fiber::{Current, Fiber, Part, part};
use crate::sync::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize, Relaxed};
use crate::sys::table::Zeroable;

pub struct Life {
    /// The word that is cleared and woken when it ends.
    pub(super) clear_tid: AtomicUsize,
    /// The kernel does that, so its joiners wait in the kernel.
    pub(super) is_joined_in_kernel: AtomicBool,
    pub(super) has_private_files: AtomicBool,
    pub(super) exit_status: AtomicU32,
    pub(super) stack_base: AtomicUsize,
    pub(super) start_routine: AtomicUsize,
    /// What the `pthread_create` that it is in knows about the new thread.
    pub(super) creation: AtomicPtr<Creation>,
    /// The ticks when its scheduling settings were last compared with its scheduler's, or 0.
    pub(super) settings_seen_at: AtomicU64,
    pub(super) rights: AtomicU32,
    rule: AtomicU32,
}

// SAFETY: atomic integers and a null pointer.
unsafe impl Zeroable for Life {}

impl Part for part::Life {
    type State = Life;

    #[inline]
    fn reset(life: &Life) {
        let Life {
            clear_tid,
            is_joined_in_kernel,
            has_private_files,
            exit_status,
            stack_base,
            start_routine,
            creation,
            settings_seen_at,
            rights,
            rule,
        } = life;
        for word in [clear_tid, stack_base, start_routine] {
            word.store(0, Relaxed);
        }
        for number in [exit_status, rights, rule] {
            number.store(0, Relaxed);
        }
        is_joined_in_kernel.store(false, Relaxed);
        has_private_files.store(false, Relaxed);
        creation.store(core::ptr::null_mut(), Relaxed);
        settings_seen_at.store(0, Relaxed);
    }
}

impl Life {
    pub(crate) const CLEAR_TID: usize = offset_of!(Self, clear_tid);
    pub(crate) const START_ROUTINE: usize = offset_of!(Self, start_routine);
}

impl Fiber {
    #[inline]
    pub fn clear_tid(&self) -> usize {
        self.life.clear_tid.load(Relaxed)
    }

    /// Whether it is inside `Creation::during`.
    #[inline]
    pub fn is_creating(&self) -> bool {
        !self.life.creation.load(Relaxed).is_null()
    }

    /// 0 if it is not known.
    #[inline]
    pub fn stack_base(&self) -> usize {
        self.life.stack_base.load(Relaxed)
    }

    /// Whether it has a descriptor table of its own, of which the runtime knows nothing.
    #[inline]
    pub fn has_private_files(&self) -> bool {
        self.life.has_private_files.load(Relaxed)
    }

    /// Names the sandbox and ids that it has taken on or inherited. 0 for those of the process.
    #[inline]
    pub fn rights(&self) -> u32 {
        self.life.rights.load(Relaxed)
    }

    /// A number that the hooking rules keep for the fiber, or 0 if they do not apply to it.
    pub fn rule(&self) -> u32 {
        self.life.rule.load(Relaxed)
    }

    #[inline]
    pub fn set_rule(&self, rule: u32) {
        self.life.rule.store(rule, Relaxed);
    }
}

impl Current {
    pub fn note_private_files(self) {
        self.life.has_private_files.store(true, Relaxed);
    }
}
