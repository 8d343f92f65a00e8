//! The gate: every `syscall` instruction of the loaded objects that matters is redirected to `dispatch`.

mod after_fallback;
mod dispatch;
mod dry_run;
mod loader;
mod object;
mod patch;
mod refusal;
mod survey;
mod unwind;

use alloc::vec::Vec;
use core::ops::Range;
use core::sync::atomic::compiler_fence;

use rustix::process::{Resource, getrlimit};

pub use object::Object;
use refusal::Place;
pub use refusal::Refusal;
pub use survey::Survey;

use crate::arch::site::{Landmarks, Maker, Traits};
use crate::arch::{self, PAGE, controls};
use crate::fiber::{Attention, Current, Fiber, registry, rseq, stacks};
use crate::glibc::{self, Fact};
use crate::scheduler::{net, placement};
use crate::sync::{AtomicUsize, SeqCst};
use crate::sys::signals::{self, ALL};
use crate::sys::{self, Errno, Sysno, clock, memory, syscall};
use crate::{signal, thread};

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
    pub glibc: &'a [Object<'a>],
    /// All others but the vDSO and the library itself.
    pub others: &'a [Object<'a>],
    pub own_code: Range<usize>,
    /// Each call that has a row in the table, and that no patch catches, is to be reported.
    pub audits: bool,
    pub detours: &'a [Detour],
    /// `getauxval`.
    pub auxiliary: fn(libc::c_ulong) -> usize,
    pub observer: &'static thread::Observer,
}

impl Host<'_> {
    fn symbol(&self, name: &'static str) -> Result<Range<usize>, Fact> {
        self.glibc.iter().find_map(|object| object.symbol(name)).ok_or(Fact::Exports(name))
    }

    pub fn address_of(&self, name: &'static str) -> Result<usize, Fact> {
        Ok(self.symbol(name)?.start)
    }

    fn plan_glibc(&self, gap: &mut Option<Refusal>) -> Result<Vec<patch::Plan>, Refusal> {
        let raw_call = self.address_of(glibc::RAW_CALL)?;
        let landmarks = Landmarks { raw_call, fatal_error: self.address_of(glibc::FATAL_ERROR).ok() };
        // An older glibc lacks some of them.
        let detours: Vec<_> =
            self.detours.iter().filter_map(|detour| Some((detour, self.symbol(detour.name).ok()?))).collect();
        let mut plans = Vec::new();
        for object in self.glibc {
            let traits =
                if object.symbol(glibc::LOADER_SYMBOL).is_some() { Traits::LOADER } else { Traits::empty() };
            let found = patch::plan_object(
                &Survey::of(object, Maker::Glibc(landmarks, traits)),
                &detours,
                &mut plans,
            )?;
            *gap = gap.take().or(found);
        }
        let has = |traits| plans.iter().flat_map(patch::Plan::sites).any(|site| site.traits.contains(traits));
        match [(Traits::RAW, glibc::RAW_CALL), (Traits::LOADER, glibc::LOADER_SYMBOL)]
            .into_iter()
            .find(|(traits, _)| !has(*traits))
        {
            Some((_, name)) => Err(Fact::Exports(name).into()),
            None => Ok(plans),
        }
    }

    fn plan_others(&self, gap: &mut Option<Refusal>) -> Vec<patch::Plan> {
        let mut plans = Vec::new();
        for object in self.others {
            let found = patch::plan_object(&Survey::of(object, Maker::Other), &[], &mut plans);
            *gap = gap.take().or(found.unwrap_or_else(Some));
        }
        plans
    }

    /// Tells the program that it has no restartable sequences. It may have its own copy of the constant.
    fn withdraw_rseq(&self) {
        let [Ok(offset), Ok(size)] = glibc::RSEQ_AREA.map(|name| self.address_of(name)) else { return };
        // SAFETY: these are the types of the two constants.
        unsafe { rseq::configure(*(offset as *const isize), *(size as *const u32)) };
        for object in self.glibc.iter().chain(self.others) {
            let Some(size) = object.symbol(glibc::RSEQ_AREA[1]).map(|symbol| symbol.start) else { continue };
            let page = size & !(PAGE - 1);
            // The loader protects only whole pages.
            let is_protected = object.constants().contains(&size) && page + PAGE <= object.constants().end;
            // SAFETY: the page gets its rights back, and the caller is the only thread.
            let protect = |rights| !is_protected || unsafe { memory::protect(page, PAGE, rights) }.is_ok();
            if protect(libc::PROT_READ | libc::PROT_WRITE) {
                // SAFETY: it is writable now.
                unsafe { (size as *mut u32).write(0) };
                protect(libc::PROT_READ);
            }
        }
    }
}

/// Redirects the process's system calls, and makes the caller the first fiber. Changes nothing if it refuses.
///
/// First `create_thread` must call glibc's `pthread_create`, which will fail, and then `check` may refuse.
pub fn open(
    host: &Host,
    create_thread: impl FnOnce(),
    check: impl FnOnce() -> Result<(), Fact>,
) -> Result<(), Refusal> {
    if host.others.iter().any(Object::holds_go) {
        return Err(Refusal::Go);
    }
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
    let mut gap = None;
    let (mut glibc, mut others) = (host.plan_glibc(&mut gap)?, host.plan_others(&mut gap));
    let needs_net = host.audits || gap.is_some();
    if needs_net && !net::is_available() {
        return Err(gap.unwrap_or(Refusal::Audit));
    }
    let mut mask = signals::set_mask(ALL);
    // SAFETY: the caller is the only thread.
    let toggle = |plans: &mut [patch::Plan]| plans.iter_mut().for_each(|plan| unsafe { plan.toggle() });
    toggle(&mut glibc);
    let tried = dry_run::run(create_thread);
    // glibc unblocks its own signals at its first thread, and does not do so again.
    mask &= signals::set_mask(ALL);
    let adopted = tried.and_then(|()| check()).map_err(Refusal::from);
    if let Err(refusal) = adopted.and_then(|()| adopt_main(mask, host).map_err(Refusal::Resources)) {
        toggle(&mut glibc);
        signals::set_mask(mask);
        return Err(refusal);
    }
    // Their traps need the trampoline, which is now in place.
    toggle(&mut others);
    glibc.into_iter().chain(others).for_each(patch::Plan::commit);
    host.withdraw_rseq();
    net::configure(host.own_code.clone());
    dispatch::set_audit(host.audits);
    if needs_net {
        // It was available a moment ago.
        let _ = loader::raise_net(gap.as_ref());
    }
    clock::calibrate();
    // Gives the kernel thread its mask, on the way out.
    inside(|main| main.demand(Attention::RECORDED));
    Ok(())
}

/// Makes the calling kernel thread a bound fiber.
fn adopt_main(mask: signals::SignalSet, host: &Host) -> sys::Result<()> {
    const USUAL_STACK_LIMIT: u64 = 8 << 20;
    controls::detect_tiles();
    stacks::set_locked(memory::is_future_locked());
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
#[inline(always)]
pub fn inside<R>(work: impl FnOnce(Current) -> R) -> Option<R> {
    // SAFETY: it is the caller's fiber.
    let fiber = unsafe { Current::new(Fiber::of_caller()?) };
    let was_inside = fiber.is_in_runtime();
    if !was_inside {
        fiber.note_entry(None);
        fiber.header().set_traits(Traits::empty());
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
