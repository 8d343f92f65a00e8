//! The gate: every `syscall` instruction of glibc's that matters is redirected to `dispatch`.

mod dispatch;
mod dry_run;
mod object;
mod patch;
mod survey;

use core::fmt::{self, Display, Formatter};
use core::sync::atomic::compiler_fence;

use rustix::process::{Resource, getrlimit};

pub use object::Object;
pub use survey::Survey;

use crate::arch::{self, controls};
use crate::fiber::{Attention, Current, Fiber, registry, stacks};
use crate::glibc::Fact;
use crate::scheduler::placement;
use crate::sync::{AtomicUsize, SeqCst};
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
                write!(formatter, "the processor or the kernel lacks {}", arch::NEEDED_FEATURES)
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
            Self::Forbidden(error) => {
                write!(formatter, "the system forbids changing code: {}", sys::describe(*error))
            }
            Self::Resources(error) => {
                write!(formatter, "cannot set up the main thread: {}", sys::describe(*error))
            }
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
    /// The hook only sends the call through the gate, so a function that is a bare system call needs none.
    pub only_reroutes: bool,
}

/// What only libc can tell about the process.
pub struct Host<'a> {
    /// Those of `glibc::FILES` that are loaded, in that order.
    pub objects: &'a [Object<'a>],
    pub detours: &'a [Detour],
    /// `getauxval`.
    pub auxiliary: fn(libc::c_ulong) -> usize,
    pub observer: &'static thread::Observer,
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
        || !arch::thread::can_set_thread_pointer(host.auxiliary)
        || !arch::float::detect()
    {
        return Err(Refusal::Processor);
    } else if arch::thread::has_shadow_stack() {
        return Err(Refusal::ShadowStack);
    } else if !sys::has_one_thread() {
        return Err(Refusal::OtherThreads);
    }
    let plan = patch::Plan::new(host, arch::gate::entry())?;
    let mut mask = signals::set_mask(ALL);
    let opened = plan.apply(|| {
        let tried = dry_run::run(create_thread);
        // glibc unblocks its own signals at its first thread, and does not do so again.
        mask &= signals::set_mask(ALL);
        tried.and_then(|()| check())?;
        adopt_main(mask, host).map_err(Refusal::Resources)
    });
    if opened.is_ok() {
        clock::calibrate();
        // Gives the kernel thread its mask, on the way out.
        inside(|main| main.demand(Attention::RECORDED));
    } else {
        signals::set_mask(mask);
    }
    opened
}

/// Makes the calling kernel thread a bound fiber.
fn adopt_main(mask: signals::SignalSet, host: &Host) -> sys::Result<()> {
    const USUAL_STACK_LIMIT: u64 = 8 << 20;
    controls::detect_tiles();
    stacks::set_locked(sys::memory::is_future_locked());
    let main = registry::create(|_| ()).ok_or(Errno::NOMEM)?;
    // SAFETY: the caller becomes this fiber here.
    let main = unsafe { Current::new(main) };
    // The kernel puts its random bytes above the first frame. Arguments take up to a quarter of the limit.
    let stack_top = (host.auxiliary)(libc::AT_RANDOM);
    let stack_limit = getrlimit(Resource::Stack).current.unwrap_or(u64::MAX).min(USUAL_STACK_LIMIT) as usize;
    // SAFETY: the kernel lets the stack grow that far.
    unsafe { main.set_stack(stack_top.saturating_sub(stack_limit / 4 * 3)..stack_top) };
    main.set_first_signal_mask(mask);
    main.name().set(rustix::thread::name().unwrap_or_default().to_bytes());
    main.cpu.adopt_kernel_thread();
    let (mut list, mut size) = (0usize, 0usize);
    // SAFETY: writes to two locals. If it is refused, the list stays with the kernel thread all the same.
    let _ = unsafe { syscall!(Sysno::get_robust_list, 0, &raw mut list, &raw mut size) };
    main.set_robust_list(list);
    // A signalfd that was made earlier is of use only with signals blocked.
    if mask != 0 {
        crate::io::tracking::expect_signalfds();
    }
    // SAFETY: the fiber has never run, and is not used again.
    signal::take_over(main).inspect_err(|_| _ = unsafe { registry::release(*main) })?;
    placement::start_as_main(main);
    thread::set_observer(host.observer);
    main.set_in_runtime(false);
    // SAFETY: it is the calling thread.
    unsafe { main.attach(arch::thread::thread_pointer()) };
    Ok(())
}

/// Runs runtime code for a caller that did not come through the gate. `None` if it is no fiber.
#[inline]
pub fn inside<R>(work: impl FnOnce(Current) -> R) -> Option<R> {
    // SAFETY: it is the caller's fiber.
    let fiber = unsafe { Current::new(Fiber::of_caller()?) };
    let was_inside = fiber.is_in_runtime();
    if !was_inside {
        fiber.note_entry(None);
    }
    fiber.set_in_runtime(true);
    compiler_fence(SeqCst);
    let result = fiber.with_room(
        #[inline(always)]
        move || work(fiber),
    );
    compiler_fence(SeqCst);
    fiber.set_in_runtime(was_inside);
    compiler_fence(SeqCst);
    if !was_inside && fiber.needs_attention() {
        arch::gate::pass_through();
    }
    Some(result)
}
