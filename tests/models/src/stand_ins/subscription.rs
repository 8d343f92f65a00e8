//! Only fibers wait in the models, so a `close` has no subscription to end.

pub fn end_all(_: &mut crate::context::State) {}
