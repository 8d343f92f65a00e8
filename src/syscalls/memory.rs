//! The calls with which glibc makes and frees a thread's stack.

use libc::{PROT_EXEC, PROT_NONE, PROT_READ, PROT_WRITE};

use super::{Call, ring};
use crate::arch::PAGE;
use crate::fiber::stacks::{self, Shape};
use crate::glibc::{KEPT_AT_EXIT, STACK_FLAGS};
use crate::outcome::{Error, Outcome};
use crate::scheduler::Worker;
use crate::sys::clock::{self, MICROSECOND};
use crate::sys::memory::{self, MADV_GUARD_INSTALL, MADV_GUARD_REMOVE};
use crate::sys::{Errno, Sysno};
use crate::thread::Creation;

/// A thread that used no more CPU time than this cannot have touched many pages.
const BRIEF_LIFE: u64 = 200 * MICROSECOND;

pub fn map(call: &mut Call) -> Outcome {
    let [address, length, ..] = call.arguments;
    if call.is(Sysno::madvise) && is_needless_trim(call) {
        return Ok(0);
    }
    let creation = Creation::of(&call.fiber);
    match (call.name(), creation) {
        (Sysno::mmap, Some(creation)) if is_stack_request(call) => {
            let shape = Shape { size: length, guard: creation.guard_size.next_multiple_of(PAGE) };
            let base = stacks::take(shape)?;
            creation.stack.set(Some((base, shape)));
            Ok(base)
        }
        (Sysno::munmap, _) if length >= KEPT_AT_EXIT && give_back(call, address, length) => Ok(0),
        (Sysno::mprotect | Sysno::madvise, Some(creation)) => set_guard(call, creation),
        // The program's need comes before the pool's.
        _ => match call.forward() {
            Err(Error(Errno::NOMEM)) if !call.is(Sysno::madvise) && stacks::make_room() => call.forward(),
            result => result,
        }
        .inspect(|&mapped| {
            if call.is(Sysno::mmap) {
                ring::note_mapping(call, mapped);
            }
        }),
    }
}

#[inline]
fn give_back(call: &Call, stack: usize, size: usize) -> bool {
    let scheduler = call.fiber.worker().map(Worker::scheduler);
    // SAFETY: the program is unmapping it.
    let is_taken = unsafe { stacks::give_back(stack, size, scheduler.is_some()) };
    if let Some(scheduler) = scheduler.filter(|_| is_taken) {
        // The monitor trims the pool before it next sleeps.
        scheduler.wake_monitor();
    }
    is_taken
}

pub fn lock_all(call: &mut Call) -> Outcome {
    let was_locked = stacks::set_locked(call.is(Sysno::mlockall));
    call.forward().inspect_err(|_| _ = stacks::set_locked(was_locked))
}

fn is_stack_request(call: &Call) -> bool {
    let is_plain =
        call.arguments[0] == 0 && call.arguments[1].is_multiple_of(PAGE) && call.int(2) & PROT_EXEC == 0;
    is_plain && call.int(3) == STACK_FLAGS && !call.is_raw()
}

/// A stack from the pool already has the guard that glibc is about to make.
fn set_guard(call: &Call, creation: &Creation) -> Outcome {
    let [address, length, ..] = call.arguments;
    let is_protect = call.is(Sysno::mprotect);
    if !is_protect {
        // glibc 2.42 asks for a guard region first. Once refused, it makes its guards as earlier versions do.
        let is_refused = call.int(2) == MADV_GUARD_INSTALL && stacks::base_of(address).is_some();
        return if is_refused { Err(Error(Errno::INVAL)) } else { call.forward() };
    }
    if let Some((base, Shape { size, guard })) = creation.stack.get()
        && [(base + guard, size - guard, PROT_READ | PROT_WRITE), (base, guard, PROT_NONE)].contains(&(
            address,
            length,
            call.int(2),
        ))
    {
        return Ok(0);
    }
    // glibc is giving a stack from its own cache another guard, or making it executable.
    if stacks::note_altered(address) && call.int(2) != PROT_NONE {
        // SAFETY: glibc is making the range part of a stack. Older kernels have no such guards to remove.
        let _ = unsafe { memory::advise(address, length, MADV_GUARD_REMOVE) };
    }
    call.forward()
}

/// Whether this is glibc freeing the unused stack of an ending thread that has hardly used any.
#[inline]
fn is_needless_trim(call: &Call) -> bool {
    let ([address, length, ..], fiber) = (call.arguments, call.fiber);
    let gap = call.frame.registers.sp.wrapping_sub(address.wrapping_add(length));
    call.int(2) == libc::MADV_DONTNEED
        && address == fiber.stack_base()
        && (KEPT_AT_EXIT - PAGE..KEPT_AT_EXIT + 2 * PAGE).contains(&gap)
        && fiber.cpu.used() + fiber.cpu.current_run(clock::ticks(), None) < BRIEF_LIFE
}
