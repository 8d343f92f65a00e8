//! The program's epoll sets, which must sometimes stay out of the workers' own.

use super::context::{CONTEXTS, FdContext, State};
use super::descriptor::Descriptor;
use super::event_loop::deregister;
use super::kind::Kind;
use crate::fiber::Current;

/// Takes the program's epoll sets that pass `test` out of our pollers for good. False if there were none.
fn release_all(test: impl Fn(&State) -> bool) -> bool {
    let sets = CONTEXTS.range(0, usize::MAX).filter(|&(fd, _)| release(fd as i32, &test));
    sets.count() > 0
}

fn release(fd: i32, test: impl Fn(&State) -> bool) -> bool {
    let Some(mut state) = FdContext::of(fd).map(|context| context.state.lock()) else { return false };
    let is_released = state.facts.kind == Kind::Epoll && test(&state);
    if is_released {
        (state.facts.kind, state.facts.is_unwatchable) = (Kind::Opaque, true);
        deregister(fd, &mut state);
        state.fire(!0);
    }
    is_released
}

/// Being in one of our sets counts against how deeply the program's may nest. False if none was.
pub fn unnest() -> bool {
    release_all(|state| state.poller.is_some())
}

/// Called before a file is added to an epoll set, if polling the set would use up that file's events.
pub fn stop_watching(fiber: Current, set: i32) {
    match Descriptor::get(fiber, set).filter(|set| set.kind() == Kind::Epoll) {
        Some(known) if known.facts.is_private() => _ = release(set, |_| true),
        // Any other may be a duplicate of it.
        Some(_) => _ = release_all(|state| !state.facts.is_private()),
        None => {}
    }
}
