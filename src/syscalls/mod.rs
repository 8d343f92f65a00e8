//! What becomes of each system call. `table.rs` says which way a call goes; the other files hold
//! thin handlers, by family.

mod call;
mod cpu_clock;
mod descriptor;
mod futex;
mod identity;
mod memory;
mod message;
mod poll;
mod privilege;
mod proc_files;
mod process;
mod signal;
mod sleep;
mod socket;
pub mod table;
mod transfer;
mod vector;

pub use call::Call;
pub use futex::serve_foreign;
pub use identity::{rename, set_rename_observer};
pub use process::clone_arguments;

use crate::arch::registers::Registers;
use crate::fiber::Fiber;
use crate::io::CANNOT_PARK;
use crate::scheduler;
use crate::sys::{Result, own_fd};

/// Serves the calls that take so little time that the table's indirection would show, when glibc
/// makes them for a shared fiber. `None` leaves the call to `serve`.
#[inline(always)]
pub fn serve_quickly(fiber: &'static Fiber, registers: &Registers) -> Option<Result<usize>> {
    match registers.result as i64 {
        libc::SYS_futex => futex::lock_operation(fiber, registers.syscall_arguments()),
        libc::SYS_sched_yield => scheduler::yield_now(fiber).then_some(Ok(0)),
        libc::SYS_rt_sigprocmask => Some(signal::change_mask(fiber, registers.syscall_arguments())),
        libc::SYS_set_robust_list => {
            Some(identity::keep_robust_list(fiber, registers.syscall_arguments()[0]))
        }
        _ => None,
    }
}

/// Serves one call. A restart code as the result asks the gate to look at signals and call again.
#[inline(always)]
pub fn serve(call: &mut Call) -> Result<usize> {
    let Some(rule) = table::rule(call.number) else { return call.forward() };
    for index in table::descriptor_arguments(call.number) {
        if own_fd::is_hidden(call.int(index)) {
            // The kernel then gives the error of a descriptor that is not open.
            call.arguments[index] = i32::MAX as usize;
        }
    }
    match (rule.handler)(call) {
        Err(CANNOT_PARK) if rule.way == table::Way::Parks => call.slow(),
        result => result,
    }
}
