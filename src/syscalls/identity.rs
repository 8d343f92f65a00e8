//! Calls that take or give a thread's id.

use super::Call;
use crate::fiber::{Fiber, registry, rseq};
use crate::outcome::{Error, Outcome};
use crate::scheduler::placement;
use crate::sys::{self, Errno, Sysno, user};
use crate::thread::join;

/// `gettid` and `set_tid_address`.
pub fn own(call: &mut Call) -> Outcome {
    if call.is(Sysno::set_tid_address) {
        join::set_word(call.fiber, call.arguments[0]);
    }
    Ok(call.fiber.id() as usize)
}

#[inline(always)]
pub fn set_robust_list(call: &mut Call) -> Outcome {
    if call.is_raw() {
        call.pinned()?;
    } else if call.is_bound() {
        call.forward()?;
    }
    call.fiber.set_robust_list(call.arguments[0]);
    Ok(0)
}

pub fn rseq(call: &mut Call) -> Outcome {
    let [address, size, flags, ..] = call.arguments;
    if !call.is_raw() && size >= rseq::AREA_SIZE && flags == 0 {
        // glibc aborts if it is refused. It asks the kernel for the CPU while the area says that it is not known.
        user::write(address + size_of::<u32>(), &-1i32)?;
        Ok(0)
    } else if flags == rseq::UNREGISTER && call.is_bound() {
        call.forward()
    } else {
        Err(Error(Errno::NOSYS))
    }
}

pub fn thread_argument(call: &Call) -> Option<usize> {
    sys::thread_argument(call.name(), call.arguments[0])
}

/// The main thread's id does not count: it is also the process's, which is what most callers mean.
pub fn names_caller_by_id(call: &Call) -> bool {
    thread_argument(call).is_some_and(|index| call.int(index) == call.fiber.id()) && !call.fiber.is_main()
}

/// By its id, or with a 0.
pub fn names_caller(call: &Call) -> bool {
    thread_argument(call).is_some_and(|index| call.int(index) == 0) || names_caller_by_id(call)
}

/// A kernel thread with the same settings as the thread that has this id.
pub fn stand_in(id: i32) -> i32 {
    let shared = |fiber: &Fiber| fiber.worker().map(|worker| worker.scheduler().representative());
    if registry::is_virtual(id) {
        registry::with(id, |fiber| fiber.own_tid().or_else(|| shared(fiber))).flatten().unwrap_or(id)
    } else {
        id
    }
}

pub fn ask_about_thread(call: &mut Call) -> Outcome {
    match thread_argument(call) {
        Some(index) => call.forward_with(index, stand_in(call.int(index)) as usize),
        None => call.forward(),
    }
}

/// The kernel takes any thread's id for its process.
pub fn process_for(id: i32) -> i32 {
    if registry::peek(id).is_some() { sys::getpid() } else { id }
}

pub fn ask_about_process(call: &mut Call) -> Outcome {
    if call.is(Sysno::kcmp) {
        call.arguments[1] = stand_in(call.int(1)) as usize;
    }
    call.forward_with(0, stand_in(call.int(0)) as usize)
}

pub fn need_kernel_thread(call: &mut Call) -> Outcome {
    let index = thread_argument(call).unwrap_or(0);
    match call.int(index) {
        id if registry::is_virtual(id) => {
            call.forward_with(index, placement::pin_thread(call.fiber, id, call.name(), false)? as usize)
        }
        _ => call.forward(),
    }
}
