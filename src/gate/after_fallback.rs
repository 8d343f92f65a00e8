//! The few calls that still pass the gate after a fallback. It makes none that the program did not ask for.

use crate::arch;
use crate::arch::gate::Frame;
use crate::fiber::registry;
use crate::sys::{self, Sysno};
use crate::thread::fallback::{self, ID_CALLS};
use crate::{glibc, outcome};

fn real(id: i32) -> i32 {
    registry::peek(id).and_then(|thread| thread.own_tid()).unwrap_or(id)
}

/// The id that the kernel thread `tid`, which is the caller, had as a fiber.
fn shown(tid: i32) -> i32 {
    if arch::gate::distrusts_thread_pointers() {
        return tid;
    }
    // SAFETY: the word is in the calling thread's descriptor.
    let id = unsafe { (glibc::id_word(arch::thread::thread_pointer()) as *const i32).read() };
    if real(id) == tid { id } else { tid }
}

/// False before a fallback. Otherwise it answers the call, or leaves it to the stub.
pub fn serve(frame: &mut Frame) -> bool {
    if !fallback::is_complete() {
        return false;
    }
    let (name, mut arguments) =
        (Sysno::new(frame.registers.syscall_number()), frame.registers.syscall_arguments());
    let Some(name) = name.filter(|name| ID_CALLS.contains(name)) else {
        if matches!(name, Some(Sysno::seccomp | Sysno::prctl)) {
            fallback::await_stragglers();
        }
        frame.step_back();
        return true;
    };
    match name {
        Sysno::gettid => {}
        Sysno::clock_gettime | Sysno::clock_getres => {
            let clock = arguments[0] as i32;
            arguments[0] = if clock < 0 { !real(!(clock >> 3)) << 3 | clock & 7 } else { clock } as usize;
        }
        _ => {
            if let Some(index) = sys::thread_argument(name, arguments[0]) {
                arguments[index] = real(arguments[index] as i32) as usize;
            }
        }
    }
    // SAFETY: the program asked for it.
    frame.registers.result = match unsafe { sys::perform((name, arguments)) } {
        Ok(tid) if name == Sysno::gettid => shown(tid as i32) as usize,
        result => result.unwrap_or_else(outcome::to_register),
    };
    true
}
