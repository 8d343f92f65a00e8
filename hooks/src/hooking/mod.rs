//! Which threads share the workers, and which get a kernel thread of their own.

mod rules;
mod symbols;

use std::collections::BTreeMap;

use runtime::fiber::{Fiber, Printable, registry};
use runtime::scheduler::placement;
use runtime::sync::{AtomicBool, AtomicU64, GlobalLock, Rank, Relaxed, SeqCst};
use runtime::{gate, log};

pub use rules::Rules;

use crate::{host, startup};

static IS_ALL_UNHOOKED: AtomicBool = AtomicBool::new(false);
/// The last rule that matches each start routine, for as long as no object is loaded.
static BY_ROUTINE: GlobalLock<{ Rank::HookingRules as usize }, BTreeMap<usize, usize>> =
    GlobalLock::new(BTreeMap::new());

#[inline]
pub fn is_all_unhooked() -> bool {
    IS_ALL_UNHOOKED.load(SeqCst)
}

/// Runtime code. False if it has been done before.
pub fn unhook_all() -> bool {
    let is_first = !IS_ALL_UNHOOKED.swap(true, SeqCst);
    registry::with_all(|fibers| fibers.for_each(|fiber| set_hooked(fiber, false)));
    is_first
}

/// For a thread that the running fiber is about to make: its `Fiber::rule`, and whether it is unhooked.
#[inline]
pub fn decide_for_new_thread(start_routine: usize) -> (u32, bool) {
    match startup::settings().map(|settings| &settings.rules) {
        Some(rules) if rules.select_any() && !is_all_unhooked() => apply_rules(rules, start_routine),
        _ => (0, is_all_unhooked()),
    }
}

fn apply_rules(rules: &Rules, start_routine: usize) -> (u32, bool) {
    static CREATED: AtomicU64 = AtomicU64::new(0);
    static LOAD_COUNT: AtomicU64 = AtomicU64::new(0);
    let loads = host::load_count();
    if LOAD_COUNT.load(SeqCst) != loads {
        gate::inside(|_| BY_ROUTINE.lock().clear());
        LOAD_COUNT.store(loads, SeqCst);
    }
    let index = CREATED.fetch_add(1, Relaxed) + 1;
    let known = gate::inside(|_| BY_ROUTINE.lock().get(&start_routine).copied()).flatten();
    let location = known.is_none().then(|| symbols::Location::of(start_routine)).flatten();
    let decided = gate::inside(|parent| {
        let by_routine = known.unwrap_or_else(|| {
            let routine = location.map(|location| location.describe(rules.select_functions()));
            let position = rules.by_routine(&routine.unwrap_or_default());
            BY_ROUTINE.lock().insert(start_routine, position);
            position
        });
        let lasting = by_routine.max(rules.by_index(index));
        // A thread starts with its parent's name.
        let rule = rules.get(lasting.max(by_name(rules, &parent)));
        log!(
            Info,
            "thread number {index} is {} by rule {}",
            verdict(rule.hooks),
            Printable(rule.text.as_bytes())
        );
        (lasting as u32 + 1, !rule.hooks)
    });
    decided.unwrap_or_default()
}

fn by_name(rules: &Rules, fiber: &Fiber) -> usize {
    fiber.name().with(|name| rules.by_name(&name.to_string_lossy()))
}

fn verdict(hooks: bool) -> &'static str {
    if hooks { "hooked" } else { "unhooked" }
}

/// Applies the rules again to a thread that has been given a name.
pub fn renamed(fiber: &'static Fiber) {
    let rules = startup::settings().map(|settings| &settings.rules).filter(|rules| rules.select_names());
    let (Some(rules), lasting @ 1..) = (rules, fiber.rule()) else { return };
    let rule = rules.get(by_name(rules, fiber).max(lasting as usize - 1));
    fiber.name().with(|name| {
        let (name, text) = (Printable(name.to_bytes()), Printable(rule.text.as_bytes()));
        log!(Info, "thread {}, named {name}, is {} by rule {text}", fiber.id(), verdict(rule.hooks));
    });
    set_hooked(fiber, rule.hooks);
}

/// Runtime code. The fiber must not end meanwhile. It moves before its next system call.
pub fn set_hooked(fiber: &'static Fiber, hooks: bool) {
    if !(hooks && is_all_unhooked()) {
        placement::ask_to_hook(fiber, hooks);
    }
}
