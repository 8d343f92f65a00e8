//! Shows how glibc starts a thread, before the gate is relied on: the patches are in place, and
//! `pthread_create` is called with its `clone` refused.

use crate::arch::gate::Frame;
use crate::glibc::{self, Fact};
use crate::sync::{AtomicBool, Relaxed};
use crate::sys::signals::KICK;
use crate::sys::{Errno, Sysno};
use crate::{signal, syscalls};

static IS_UNDER_WAY: AtomicBool = AtomicBool::new(false);
static HAS_PASSED: AtomicBool = AtomicBool::new(false);

/// `create_thread` calls glibc's `pthread_create`, which fails.
pub fn run(create_thread: impl FnOnce()) -> Result<(), Fact> {
    IS_UNDER_WAY.store(true, Relaxed);
    create_thread();
    IS_UNDER_WAY.store(false, Relaxed);
    if !HAS_PASSED.load(Relaxed) {
        Err(Fact::ThreadCreation)
    } else if !signal::actions::has_kernel_handler(KICK) {
        Err(Fact::SetxidSignal)
    } else {
        Ok(())
    }
}

/// Whether the call was the dry run's `clone`, and has been answered.
pub fn intercepts(frame: &mut Frame) -> bool {
    let name = Sysno::new(frame.registers.syscall_number()).filter(|_| IS_UNDER_WAY.load(Relaxed));
    let Some(name @ (Sysno::clone | Sysno::clone3)) = name else { return false };
    let call = syscalls::clone_arguments(name, frame.registers.syscall_arguments());
    HAS_PASSED.store(call.is_ok_and(|call| glibc::learn_layout(&call).is_ok()), Relaxed);
    frame.registers.result = crate::outcome::to_register(Errno::AGAIN);
    true
}
