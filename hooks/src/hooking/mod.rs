//! Which threads share the workers, and which get a kernel thread of their own.

mod rules;
mod symbols;

use std::collections::BTreeMap;

use runtime::fiber::{Fiber, Printable, registry};
use runtime::scheduler::placement;
use runtime::sync::{AtomicBool, AtomicU64, AtomicUsize, GlobalLock, Rank, Relaxed, SeqCst};
use runtime::{gate, log};

pub use rules::Rules;

use crate::{host, startup};

static HAS_GO: AtomicBool = AtomicBool::new(false);
/// The last rule that matches each start routine, for as long as no object is loaded.
static BY_ROUTINE: GlobalLock<{ Rank::HookingRules as usize }, BTreeMap<usize, usize>> =
    GlobalLock::new(BTreeMap::new());

/// Whether a Go runtime was loaded after the gate opened. Every thread is then unhooked.
pub fn has_go() -> bool {
    HAS_GO.load(SeqCst)
}

/// Go's runtime starts a thread as soon as it is loaded, so only a new routine calls for a look.
#[inline]
fn notice_new_objects(start_routine: usize) {
    static LAST_ROUTINE: AtomicUsize = AtomicUsize::new(0);
    static LOAD_COUNT: AtomicU64 = AtomicU64::new(0);
    if LAST_ROUTINE.load(Relaxed) == start_routine {
        return;
    }
    let count = host::load_count();
    if LOAD_COUNT.load(SeqCst) != count {
        let is_go_new = host::has_go_runtime() && !HAS_GO.swap(true, SeqCst);
        gate::inside(|_| {
            BY_ROUTINE.lock().clear();
            if is_go_new {
                log!(Warn, "giving every thread a kernel thread: the program has loaded a Go runtime");
                registry::with_all(|fibers| fibers.for_each(|fiber| set_hooked(fiber, false)));
            }
        });
        LOAD_COUNT.store(count, SeqCst);
    }
    LAST_ROUTINE.store(start_routine, Relaxed);
}

/// For a thread that the running fiber is about to make: its `Fiber::rule`, and whether it is unhooked.
#[inline]
pub fn decide_for_new_thread(start_routine: usize) -> (u32, bool) {
    notice_new_objects(start_routine);
    match startup::settings().map(|settings| &settings.rules) {
        Some(rules) if rules.select_any() && !has_go() => apply_rules(rules, start_routine),
        _ => (0, has_go()),
    }
}

fn apply_rules(rules: &Rules, start_routine: usize) -> (u32, bool) {
    static CREATED: AtomicU64 = AtomicU64::new(0);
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
    if !(hooks && has_go()) {
        placement::ask_to_hook(fiber, hooks);
    }
}
