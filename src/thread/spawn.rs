//! Starting a fiber in place of the kernel thread that glibc's `clone` asks for.

use core::cell::Cell;

use corosensei::stack::StackPointer;

use crate::arch::PAGE;
use crate::arch::clone::CloneArguments;
use crate::arch::gate::Frame;
use crate::arch::registers::Registers;
use crate::fiber::stacks::{self, Shape};
use crate::fiber::{Fiber, Flag, attention, registry};
use crate::glibc::ChildWords;
use crate::scheduler::{self, Worker};
use crate::signal::binding;
use crate::sync::Relaxed;
use crate::sys::{Errno, Result, user};

/// Where a new thread runs.
#[derive(Clone, Copy, Default)]
pub enum Placement {
    /// With its parent.
    #[default]
    Inherited,
    On(&'static Worker),
    TiedTo(&'static Worker),
}

/// What `pthread_create` knows, and its system calls do not carry.
#[derive(Default)]
pub struct Birth {
    pub guard_size: usize,
    pub start_routine: usize,
    pub is_unhooked: bool,
    pub rule: u32,
    pub placement: Placement,
    /// The stack that the pool gave for it.
    pub stack: Cell<Option<(usize, Shape)>>,
}

impl Birth {
    /// Runs glibc's `pthread_create` on the running fiber.
    pub fn attend<R>(&self, parent: &Fiber, create: impl FnOnce() -> R) -> R {
        let outer = parent.birth.replace(core::ptr::from_ref(self).cast());
        let result = create();
        parent.birth.set(outer);
        result
    }

    /// Valid for the system call that the running fiber is in.
    #[inline]
    pub fn of(parent: &Fiber) -> Option<&Self> {
        // SAFETY: `attend` keeps the value alive for as long as the pointer is set.
        unsafe { parent.birth.get().cast::<Self>().as_ref() }
    }
}

/// Returns the new thread's id. `registers` are the parent's at the call.
#[inline]
pub fn spawn(parent: &'static Fiber, registers: &Registers, arguments: &CloneArguments) -> Result<usize> {
    let birth = Birth::of(parent);
    let placement = birth.map(|birth| birth.placement).unwrap_or_default();
    let worker = match placement {
        Placement::On(worker) | Placement::TiedTo(worker) => Some(worker),
        Placement::Inherited => match super::worker_for_child(parent) {
            Some(worker) if parent.is(Flag::Bound) => Some(worker.scheduler().pick_worker()),
            worker => worker,
        },
    };

    if let Some(scheduler) = worker.map(Worker::scheduler).filter(|scheduler| !scheduler.has_monitor()) {
        scheduler.replace_monitor(parent.carrier())?;
    }

    // The coroutine keeps the top of the stack, and `clone` has left two words there for the child.
    let top = StackPointer::new(arguments.stack_top() & !15).ok_or(Errno::EINVAL)?;
    let mut registers = *registers;
    registers.result = 0;
    registers.sp = arguments.stack_top();
    let mut left_for_child = None;
    if arguments.stack_size == 0 {
        left_for_child = Some(user::read::<ChildWords>(registers.sp)?);
    }
    if let Some((base, shape)) = birth.and_then(|birth| birth.stack.get()) {
        stacks::note_descriptor_span(base + shape.size - arguments.tls);
    }
    let stack_base =
        if arguments.stack_size == 0 { stacks::base_of(top.get()).unwrap_or(0) } else { arguments.stack };

    let child = registry::create(|child| {
        child.gate.in_runtime.store(true, Relaxed);
        child.set_thread_pointer(arguments.tls);
        child.signal_mask.store(parent.signal_mask.load(Relaxed), Relaxed);
        child.clear_tid.store(arguments.child_tid, Relaxed);
        child.stack_base.set(stack_base);
        if stack_base != 0 {
            // Without a note of its birth, the size of its guard is glibc's default.
            child.room.set(stack_base + birth.map_or(PAGE, |birth| birth.guard_size)..top.get());
        }
        child.name.copy_from(&parent.name);
        // Until it has run, it is taken to run long, so that what it wakes is not kept waiting.
        child.last_run.store(u32::MAX, Relaxed);
        child.start_routine.store(birth.map_or(0, |birth| birth.start_routine), Relaxed);
        child.rule.store(birth.map_or(0, |birth| birth.rule), Relaxed);
        child.rights.store(parent.rights.load(Relaxed), Relaxed);
        child.set_worker(worker);
    })
    .ok_or(Errno::EAGAIN)?;
    child.install();
    // SAFETY: glibc made this stack for the child, which has not started.
    unsafe { child.launch(top, move || start(child, registers, left_for_child)) };

    let Some(worker) = worker else { return start_dedicated(parent, child, arguments) };
    if matches!(placement, Placement::TiedTo(_)) {
        child.set(Flag::Tied);
    }
    if birth.is_some_and(|birth| birth.is_unhooked) {
        child.set(Flag::Unhooked);
        child.demand(attention::BIND);
    }
    let id = child.id();
    // As in the kernel, a bad address here does not fail the call.
    let _ = user::write(arguments.parent_tid, &id);
    worker.scheduler().join();
    scheduler::schedule_new(child, parent);
    Ok(id as usize)
}

/// Gives the child a kernel thread that inherits from the parent's.
#[cold]
fn start_dedicated(
    parent: &'static Fiber,
    child: &'static Fiber,
    arguments: &CloneArguments,
) -> Result<usize> {
    let carrier = parent.carrier().spawn_dedicated().inspect_err(|_| _ = registry::release(child))?;
    let tid = carrier.tid();
    [Flag::Bound, Flag::Pinned].into_iter().for_each(|flag| child.set(flag));
    if parent.is(Flag::PrivateFiles) {
        child.set(Flag::PrivateFiles);
    }
    child.demand(attention::RECORDED);
    registry::take_real_id(child, tid);
    let _ = user::write(arguments.parent_tid, &tid);
    carrier.start_dedicated(child);
    Ok(tid as usize)
}

/// Returns from `clone`, as the child.
fn start(fiber: &'static Fiber, mut registers: Registers, left_for_child: Option<ChildWords>) {
    if fiber.is(Flag::Bound) {
        binding::publish_identity(fiber);
        super::join::leave_to_kernel(fiber);
    }
    registers.sp -= 2 * Fiber::LAUNCH_RESERVE;
    let mut frame = Frame::new(registers, &fiber.gate);
    // SAFETY: the words go below the coroutine's own, over start-up data that has been used; the frame
    // continues in glibc's `clone`, on this fiber's stack.
    unsafe {
        if let Some(words) = left_for_child {
            (registers.sp as *mut ChildWords).write_volatile(words);
        }
        frame.leave()
    }
}
