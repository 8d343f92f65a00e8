//! What the kernel switches for a thread, and a stack switch does not.
//!
//! The floating-point environment, the protection keys and the GS base are switched here. A thread
//! that uses AMX tiles is pinned. All else is changed by a system call, which pins the caller.

use core::arch::asm;

use super::float::{self, Environment};

/// What the kernel gives a signal handler: no access through any key but the first.
const DEFAULT_KEY_RIGHTS: u64 = 0x5555_5554;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ThreadState {
    float: Environment,
    /// A whole word, since a copy that reads past a narrower store stalls.
    key_rights: u64,
    gs_base: usize,
}

impl ThreadState {
    /// Only once `thread::can_set_thread_pointer` has held.
    #[inline(always)]
    pub fn read() -> Self {
        let (mut key_rights, gs_base) = (DEFAULT_KEY_RIGHTS, read_gs_base());
        if float::has_protection_keys() {
            // SAFETY: the processor has the instruction.
            unsafe {
                asm!("rdpkru", in("ecx") 0, out("rax") key_rights, out("edx") _, options(nomem, nostack))
            };
        }
        Self { float: Environment::read(), key_rights, gs_base }
    }

    /// Installs this state in place of `current`.
    #[inline(always)]
    pub fn replace(&self, current: &Self) {
        if self != current {
            self.load(current);
        }
    }

    #[inline(never)]
    fn load(&self, current: &Self) {
        self.float.replace(current.float);
        // SAFETY: a value differs only if the processor has its register, and the runtime relies on neither.
        unsafe {
            if self.key_rights != current.key_rights {
                asm!("wrpkru", in("rax") self.key_rights, in("ecx") 0, in("edx") 0, options(nostack));
            }
            if self.gs_base != current.gs_base {
                asm!("wrgsbase {}", in(reg) self.gs_base, options(nostack, preserves_flags));
            }
        }
    }

    /// Changes the caller's state as the kernel does on the way into a signal handler.
    pub(super) fn reset_for_handler() {
        let current = Self::read();
        Self { float: Environment::DEFAULT, key_rights: DEFAULT_KEY_RIGHTS, ..current }.replace(&current);
    }
}

#[inline(always)]
fn read_gs_base() -> usize {
    let base;
    // SAFETY: the kernel allows it wherever it allows `wrfsbase`.
    unsafe { asm!("rdgsbase {}", out(reg) base, options(nomem, nostack, preserves_flags)) };
    base
}
