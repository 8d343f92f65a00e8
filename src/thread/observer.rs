//! What the library round the runtime hears of threads.

use once_cell::race::OnceRef;

use crate::fiber::Fiber;

/// Its functions are runtime code.
pub struct Observer {
    /// The fiber cannot end meanwhile.
    pub renamed: fn(&'static Fiber),
    pub thread_ended: fn(),
    /// Whether it has used the runtime in a way that a plain kernel thread could not go on with.
    pub needs_fibers: fn() -> bool,
    /// Gives every thread, present and later, a kernel thread. False if that has been done before.
    pub unhook_all: fn() -> bool,
}

static OBSERVER: OnceRef<'static, Observer> = OnceRef::new();

/// Called once, when the gate opens.
pub(crate) fn set_observer(observer: &'static Observer) {
    OBSERVER.get_or_init(|| observer);
}

/// The fiber must not end meanwhile.
pub fn rename(fiber: &'static Fiber, name: &[u8]) {
    fiber.name().set(name);
    if let Some(observer) = OBSERVER.get() {
        (observer.renamed)(fiber);
    }
}

#[inline]
pub(super) fn report_end() {
    if let Some(observer) = OBSERVER.get() {
        (observer.thread_ended)();
    }
}

pub(super) fn needs_fibers() -> bool {
    OBSERVER.get().is_some_and(|observer| (observer.needs_fibers)())
}

pub(super) fn unhook_all() -> bool {
    OBSERVER.get().is_some_and(|observer| (observer.unhook_all)())
}
