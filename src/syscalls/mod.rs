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

use crate::io::CANNOT_PARK;
use crate::sys::{Result, Sysno, own_fd};

/// Serves one call. A restart code as the result asks the gate to look at signals and call again.
#[inline(always)]
pub fn serve(call: &mut Call) -> Result<usize> {
    // These two take so little time that the table's indirection would show.
    let result = if call.is(Sysno::futex) {
        futex::futex(call)
    } else if call.is(Sysno::sched_yield) {
        sleep::sched_yield(call)
    } else {
        return by_table(call);
    };
    if result == Err(CANNOT_PARK) { call.slow() } else { result }
}

#[inline(always)]
fn by_table(call: &mut Call) -> Result<usize> {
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
