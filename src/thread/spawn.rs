//! Starting a fiber in place of the kernel thread that glibc's `clone` asks for.

use core::cell::Cell;

use corosensei::stack::StackPointer;

use crate::arch::clone::CloneArguments;
use crate::arch::gate::Frame;
use crate::arch::registers::Registers;
use crate::arch::{PAGE, STACK_ALIGNMENT};
use crate::fiber::stacks::{self, Shape};
use crate::fiber::{Attention, Current, Fiber, registry};
use crate::glibc::ChildWords;
use crate::scheduler::{Worker, placement};
use crate::sync::Relaxed;
use crate::sys::{Errno, Result, user};

/// Where a new thread runs.
#[derive(Clone, Copy, Default)]
pub enum Destination {
    #[default]
    WithParent,
    On(&'static Worker),
    TiedTo(&'static Worker),
}

/// What `pthread_create` knows, and its system calls do not carry.
#[derive(Clone, Default)]
pub struct Creation {
    pub guard_size: usize,
    pub start_routine: usize,
    pub is_unhooked: bool,
    pub rule: u32,
    pub destination: Destination,
    /// The stack that the pool gave for it.
    pub stack: Cell<Option<(usize, Shape)>>,
}

impl Creation {
    /// Runs `create`, which calls glibc's `pthread_create`. If the caller is a fiber, its calls meanwhile see `self`.
    #[inline]
    pub fn during<R>(&self, create: impl FnOnce() -> R) -> R {
        let Some(slot) = Fiber::of_caller().map(|parent| &parent.life.creation) else { return create() };
        let outer = slot.load(Relaxed);
        slot.store(core::ptr::from_ref(self).cast_mut(), Relaxed);
        let result = create();
        slot.store(outer, Relaxed);
        result
    }

    /// The one that the fiber's present system call is part of.
    #[inline]
    pub(crate) fn of(parent: &Current) -> Option<&Self> {
        // SAFETY: `during` keeps the value alive while the pointer is set, and only its caller follows it.
        unsafe { parent.life.creation.load(Relaxed).as_ref() }
    }
}

#[inline]
fn choose_worker(parent: Current, destination: Destination) -> Result<Option<&'static Worker>> {
    let worker = match destination {
        Destination::On(worker) | Destination::TiedTo(worker) => Some(worker),
        Destination::WithParent => match super::worker_for_child(parent) {
            Some(worker) if parent.is_bound() => Some(worker.scheduler().pick_worker()),
            worker => worker,
        },
    };
    if let Some(scheduler) = worker.map(Worker::scheduler).filter(|scheduler| !scheduler.has_monitor()) {
        scheduler.replace_monitor(parent.carrier())?;
    }
    Ok(worker)
}

/// Returns the new thread's id. `registers` are the parent's at the call.
///
/// # Safety
/// `arguments` are those with which glibc asks for a thread.
#[inline]
pub unsafe fn spawn(parent: Current, registers: &Registers, arguments: &CloneArguments) -> Result<i32> {
    let unannounced = Creation { guard_size: PAGE, ..Creation::default() };
    let creation = Creation::of(&parent).unwrap_or(&unannounced);
    let worker = choose_worker(parent, creation.destination)?;

    let top = StackPointer::new(arguments.stack_top() & !(STACK_ALIGNMENT - 1)).ok_or(Errno::INVAL)?;
    let mut registers = *registers;
    (registers.result, registers.sp) = (0, arguments.stack_top());
    // `clone`, unlike `clone3`, gives only the top of the stack, and leaves words there for the child.
    let (stack_base, child_words) = match arguments.stack_size {
        0 => (stacks::base_of(top.get()).unwrap_or(0), Some(user::read::<ChildWords>(registers.sp)?)),
        _ => (arguments.stack, None),
    };
    if let Some((base, shape)) = creation.stack.get() {
        stacks::note_descriptor_span(base + shape.size - arguments.tls);
    }

    let child = registry::create(|child| {
        child.set_first_signal_mask(parent.signal_mask());
        child.name().copy_from(parent.name());
        child.set_rule(creation.rule);
        child.life.clear_tid.store(arguments.child_tid, Relaxed);
        child.life.stack_base.store(stack_base, Relaxed);
        child.life.start_routine.store(creation.start_routine, Relaxed);
        child.life.rights.store(parent.rights(), Relaxed);
    })
    .ok_or(Errno::AGAIN)?;
    // SAFETY: glibc made this stack and this descriptor for the child, which has not started.
    unsafe {
        child.attach(arguments.tls);
        if stack_base != 0 {
            child.set_stack(stack_base + creation.guard_size..top.get());
        }
        child.launch(top, move |child| start(child, registers, child_words));
    }

    let Some(worker) = worker else { return start_dedicated(parent, child, arguments) };
    if creation.is_unhooked {
        child.demand(Attention::UNHOOK);
    }
    let id = child.id();
    // As in the kernel, a bad address here does not fail the call.
    let _ = user::write(arguments.parent_tid, &id);
    placement::start_on_worker(child, worker, matches!(creation.destination, Destination::TiedTo(_)), parent);
    Ok(id)
}

/// Gives the child a kernel thread that inherits from the parent's.
#[cold]
fn start_dedicated(parent: Current, child: &'static Fiber, arguments: &CloneArguments) -> Result<i32> {
    let spawned = parent.carrier().spawn_dedicated();
    // SAFETY: the child has not run.
    let carrier = spawned.inspect_err(|_| _ = unsafe { registry::release(child) })?;
    let tid = carrier.tid();
    child.life.has_private_files.store(parent.has_private_files(), Relaxed);
    registry::take_real_id(child, tid);
    let _ = user::write(arguments.parent_tid, &tid);
    placement::start_on_carrier(child, carrier);
    Ok(tid)
}

/// Returns from `clone`, as the child.
fn start(fiber: Current, mut registers: Registers, child_words: Option<ChildWords>) {
    fiber.usage.note_start(fiber.cpu.switched_at());
    if fiber.is_bound() {
        fiber.give_identity_to_carrier();
        super::join::leave_to_kernel(fiber);
    }
    registers.sp -= 2 * Fiber::LAUNCH_RESERVE;
    let mut frame = Frame::new(registers, fiber.header());
    // SAFETY: the words go below the coroutine's own, over start-up data that has been used; the frame
    // continues in glibc's `clone`, on this fiber's stack.
    unsafe {
        if let Some(words) = child_words {
            (registers.sp as *mut ChildWords).write_volatile(words);
        }
        frame.leave()
    }
}
