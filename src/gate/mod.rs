//! The gate: every `syscall` instruction of glibc's that matters is redirected to `dispatch`.

mod dispatch;
mod object;
mod patch;
mod rehearsal;
mod survey;

use core::fmt::{self, Display, Formatter};
use core::sync::atomic::compiler_fence;

use rustix::process::{Resource, getrlimit};

pub use object::Object;
pub use survey::Survey;

use crate::arch::{self, controls};
use crate::fiber::{Fiber, Flag, registry, stacks};
use crate::glibc::Fact;
use crate::scheduler::{self, roaming};
use crate::sync::{AtomicUsize, Relaxed, SeqCst};
use crate::sys::signals::{self, ALL};
use crate::sys::{self, Errno, Sysno, clock, syscall};
use crate::{signal, thread};

/// Why the gate stays closed.
#[derive(Debug)]
pub enum Refusal {
    Processor,
    ShadowStack,
    OtherThreads,
    NoUnwindTable(alloc::string::String),
    NoRoom(alloc::string::String, usize),
    Modified(alloc::string::String, usize),
    OutOfReach,
    UnknownGlibc(Fact),
    Forbidden(Errno),
    Resources(Errno),
}

impl Display for Refusal {
    fn fmt(&self, formatter: &mut Formatter) -> fmt::Result {
        match self {
            Self::Processor => {
                write!(formatter, "the processor or the kernel lacks wrfsbase, xsave or cpuid")
            }
            Self::ShadowStack => write!(formatter, "shadow stacks are on"),
            Self::OtherThreads => write!(formatter, "other threads are already running"),
            Self::NoUnwindTable(object) => write!(formatter, "{object} has no readable unwind table"),
            Self::NoRoom(object, offset) => {
                write!(formatter, "no room for a patch at {object}+{offset:#x}")
            }
            Self::Modified(object, offset) => {
                write!(formatter, "a breakpoint or another patch is at {object}+{offset:#x}")
            }
            Self::OutOfReach => {
                write!(formatter, "glibc's system calls are too many, or too far from the library")
            }
            Self::UnknownGlibc(fact) => write!(formatter, "this glibc differs from the known ones in {fact}"),
            Self::Forbidden(error) => write!(formatter, "the system forbids changing code: {error}"),
            Self::Resources(error) => write!(formatter, "cannot set up the main thread: {error}"),
        }
    }
}

impl From<Fact> for Refusal {
    fn from(fact: Fact) -> Self {
        Self::UnknownGlibc(fact)
    }
}

/// A function of glibc's whose callers are to reach `hook`.
pub struct Detour {
    pub name: &'static str,
    pub hook: usize,
    /// Is given the address at which glibc's function can still be called.
    pub original: &'static AtomicUsize,
}

/// What only libc can tell about the process.
pub struct Host<'a> {
    /// Those of `glibc::FILES` that are loaded, in that order.
    pub objects: &'a [Object<'a>],
    pub detours: &'a [Detour],
    pub hwcap2: usize,
    /// An address at the top of the main thread's stack.
    pub stack_top: usize,
}

impl Host<'_> {
    pub fn address_of(&self, name: &'static str) -> Result<usize, Fact> {
        self.objects.iter().find_map(|object| Some(object.symbol(name)?.start)).ok_or(Fact::Exports(name))
    }
}

/// Redirects glibc's system calls, and makes the caller the first fiber. Changes nothing if it refuses.
///
/// First `create_thread` must call glibc's `pthread_create`, which will fail, and then `check` may refuse.
pub fn open(
    host: &Host,
    create_thread: impl FnOnce(),
    check: impl FnOnce() -> Result<(), Fact>,
) -> Result<(), Refusal> {
    if controls::are_ticks_forbidden() {
        clock::stop_reading_ticks();
    }
    clock::calibrate();
    if controls::is_cpuid_forbidden()
        || !arch::thread::can_set_thread_pointer(host.hwcap2)
        || !arch::float::detect()
    {
        return Err(Refusal::Processor);
    } else if arch::thread::has_shadow_stack() {
        return Err(Refusal::ShadowStack);
    } else if !sys::has_one_thread() {
        return Err(Refusal::OtherThreads);
    }
    let plan = patch::Plan::new(host, arch::gate::open(dispatch::HANDLERS))?;
    let mut mask = signals::set_mask(ALL);
    let opened = plan.apply(|| {
        let rehearsed = rehearsal::run(create_thread);
        // glibc unblocks its own signals at its first thread, and does not do so again.
        mask &= signals::set_mask(ALL);
        rehearsed.and_then(|()| check())?;
        adopt_main(mask, host.stack_top).map_err(Refusal::Resources)
    });
    if opened.is_ok() {
        clock::calibrate();
        // Gives the kernel thread its mask, on the way out.
        inside(|main| main.demand(crate::fiber::attention::RECORDED));
    } else {
        signals::set_mask(mask);
    }
    opened
}

/// Makes the calling kernel thread a bound fiber.
fn adopt_main(mask: signals::SignalSet, stack_top: usize) -> sys::Result<()> {
    const USUAL_STACK_LIMIT: u64 = 8 << 20;
    controls::detect_tiles();
    stacks::set_locked(sys::memory::is_future_locked());
    scheduler::set_endings(&thread::ENDINGS);
    let main = registry::create(|_| ()).ok_or(Errno::ENOMEM)?;
    main.set(Flag::Bound);
    main.set_thread_pointer(arch::thread::thread_pointer());
    // Arguments take up to a quarter of the limit.
    let stack_limit = getrlimit(Resource::Stack).current.unwrap_or(u64::MAX).min(USUAL_STACK_LIMIT) as usize;
    main.room.set(stack_top.saturating_sub(stack_limit / 4 * 3)..stack_top);
    main.signal_mask.store(mask, Relaxed);
    main.name.set(rustix::thread::name().unwrap_or_default().to_bytes());
    main.cpu.adopt_kernel_thread();
    let (mut list, mut size) = (0usize, 0usize);
    // SAFETY: writes to two locals. If it is refused, the list stays with the kernel thread all the same.
    let _ = unsafe { syscall!(Sysno::get_robust_list, 0, &raw mut list, &raw mut size) };
    main.robust_list.set(list);
    // A signalfd that was made earlier is of use only with signals blocked.
    if mask != 0 {
        crate::io::lifecycle::expect_signalfds();
    }
    signal::take_over(main).inspect_err(|_| _ = registry::release(main))?;
    registry::take_real_id(main, sys::gettid());
    roaming::set_home(main);
    main.install();
    Ok(())
}

/// Runs runtime code for a caller that did not come through the gate. `None` if it is no fiber.
#[inline]
pub fn inside<R>(work: impl FnOnce(&'static Fiber) -> R) -> Option<R> {
    let fiber = Fiber::current()?;
    let was_inside = fiber.gate.in_runtime.load(Relaxed);
    if !was_inside {
        fiber.frame.store(arch::stack::pointer() | 1, Relaxed);
    }
    fiber.gate.in_runtime.store(true, Relaxed);
    compiler_fence(SeqCst);
    // SAFETY: it is the running fiber.
    let result = unsafe { fiber.with_room(|| work(fiber)) };
    compiler_fence(SeqCst);
    fiber.gate.in_runtime.store(was_inside, Relaxed);
    compiler_fence(SeqCst);
    if !was_inside && fiber.needs_attention() {
        arch::gate::pass_through();
    }
    Some(result)
}
