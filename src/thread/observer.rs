//! What the library round the runtime hears of threads.

use once_cell::race::OnceRef;

use crate::fiber::Fiber;

/// Its functions are runtime code.
pub struct Observer {
    /// The fiber cannot end meanwhile.
    pub renamed: fn(&'static Fiber),
    pub thread_ended: fn(),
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
