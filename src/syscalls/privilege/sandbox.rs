//! Sandboxes that would harm the runtime's own calls, before which the process falls back to kernel threads.

use alloc::vec;

use libc::{BPF_MAXINSNS, sock_filter, sock_fprog};

use super::Call;
use crate::outcome::{Interrupted, Outcome, Restart};
use crate::scheduler::net::PR_SET_SYSCALL_USER_DISPATCH;
use crate::sys::filter::{self, Evaluator, Filter};
use crate::sys::{Sysno, user};
use crate::thread::fallback;

/// `None` also if the kernel will refuse the filter.
fn obstructed_call(call: &Call) -> Option<Sysno> {
    let [first, second, third, ..] = call.arguments;
    let Some(program) = filter::installed_by(call.number, [first, second, third])? else {
        // Programs ask whether the kernel has the call by giving it a bad flag.
        return Evaluator::default()
            .obstructed(Filter::Strict)
            .filter(|_| call.is(Sysno::prctl) || (second, third) == (0, 0));
    };
    let program =
        user::read::<sock_fprog>(program).ok().filter(|program| i32::from(program.len) <= BPF_MAXINSNS)?;
    let mut code = vec![sock_filter { code: 0, jt: 0, jf: 0, k: 0 }; program.len.into()];
    user::read_slice(program.filter as usize, &mut code).ok()?;
    Evaluator::default().obstructed(Filter::Program(&code))
}

/// Interrupts a call that sets up such a sandbox. It is made again once the caller is a plain kernel thread.
pub fn make_way(call: &Call) -> Outcome<()> {
    let is_dispatch =
        call.is(Sysno::prctl) && call.int(0) == PR_SET_SYSCALL_USER_DISPATCH && call.int(1) != 0;
    let has_begun = match obstructed_call(call) {
        Some(name) => fallback::begin(call.fiber, &filter::Obstruction(name)),
        None => is_dispatch && fallback::begin(call.fiber, &"the program traps its own system calls"),
    };
    if has_begun { Err(Interrupted(Restart::Always)) } else { Ok(()) }
}
