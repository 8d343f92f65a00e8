//! Calls that take or give a thread's id.

use once_cell::race::OnceBox;

use super::Call;
use crate::fiber::{Fiber, registry};
use crate::signal::binding;
use crate::sync::Relaxed;
use crate::sys::{self, Errno, Result, Sysno, user};
use crate::thread::rseq;

const IOPRIO_WHO_PROCESS: i32 = 1;

static RENAME_OBSERVER: OnceBox<fn(&'static Fiber)> = OnceBox::new();

/// Has `observer` called, as runtime code, with each fiber that gets a new name.
pub fn set_rename_observer(observer: fn(&'static Fiber)) {
    RENAME_OBSERVER.get_or_init(|| alloc::boxed::Box::new(observer));
}

/// The fiber must not end meanwhile.
pub fn rename(fiber: &'static Fiber, name: &[u8]) {
    fiber.name.set(name);
    RENAME_OBSERVER.get().inspect(|observer| observer(fiber));
}

/// The kernel is told once the fiber is bound, which it is before it takes a robust lock.
#[inline(always)]
pub fn keep_robust_list(fiber: &Fiber, address: usize) -> Result<usize> {
    fiber.robust_list.set(address);
    Ok(0)
}

pub fn own(call: &mut Call) -> Result<usize> {
    let (fiber, [address, size, flags, ..]) = (call.fiber, call.arguments);
    match call.name() {
        Sysno::set_robust_list if call.is_raw() => call.pinned().inspect(|_| fiber.robust_list.set(address)),
        Sysno::set_robust_list => {
            keep_robust_list(fiber, address)?;
            if call.is_bound() { call.forward() } else { Ok(0) }
        }
        // glibc aborts if it is refused. It asks the kernel for the CPU while the area says that it is not known.
        Sysno::rseq if !call.is_raw() && size >= rseq::AREA_SIZE && flags == 0 => {
            user::write(address + size_of::<u32>(), &-1i32).map(|()| 0)
        }
        Sysno::rseq if flags == rseq::UNREGISTER && call.is_bound() => call.forward(),
        Sysno::rseq => Err(Errno::ENOSYS),
        Sysno::set_tid_address => {
            fiber.clear_tid.store(address, Relaxed);
            if fiber.is(crate::fiber::Flag::JoinedInKernel) || !registry::is_virtual(fiber.id()) {
                call.at_once(Sysno::set_tid_address, call.arguments)?;
            }
            Ok(fiber.id() as usize)
        }
        _ => Ok(fiber.id() as usize),
    }
}

/// Which argument is a thread's id. The priority calls can name a process group or a user instead.
pub fn thread_argument(call: &Call) -> Option<usize> {
    match call.name() {
        Sysno::getpriority | Sysno::setpriority => (call.int(0) == libc::PRIO_PROCESS as i32).then_some(1),
        Sysno::ioprio_get | Sysno::ioprio_set => (call.int(0) == IOPRIO_WHO_PROCESS).then_some(1),
        Sysno::perf_event_open => Some(1),
        _ => Some(0),
    }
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

pub fn ask_about_thread(call: &mut Call) -> Result<usize> {
    match thread_argument(call) {
        Some(index) => call.forward_with(index, stand_in(call.int(index)) as usize),
        None => call.forward(),
    }
}

/// The kernel takes any thread's id for its process.
pub fn process_for(id: i32) -> i32 {
    if registry::peek(id).is_some() { sys::getpid() } else { id }
}

pub fn ask_about_process(call: &mut Call) -> Result<usize> {
    if call.is(Sysno::kcmp) {
        call.arguments[1] = stand_in(call.int(1)) as usize;
    }
    call.forward_with(0, stand_in(call.int(0)) as usize)
}

pub fn need_kernel_thread(call: &mut Call) -> Result<usize> {
    let index = thread_argument(call).unwrap_or(0);
    match call.int(index) {
        0 if !call.is(Sysno::pidfd_open) => call.pinned(),
        id if registry::is_virtual(id) => {
            call.forward_with(index, binding::pin_other(call.fiber, id, call.name(), |_| ())? as usize)
        }
        _ => call.forward(),
    }
}
