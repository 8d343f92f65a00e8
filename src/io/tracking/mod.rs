//! Keeps each descriptor's facts true while the program makes, shares and changes descriptors.

mod proc_file;

pub use proc_file::{Format, Place, ProcFile, Task};

use super::context::{CONTEXTS, FdContext};
use super::descriptor::Descriptor;
use super::facts::{self, Epoch, Facts};
use super::kind::Kind;
use crate::fiber::Current;
use crate::sync::{Acquire, SeqCst, StaticBool, StaticI32};

static HIGHEST_SEEN: StaticI32 = StaticI32::new(0);
static HAS_SIGNALFDS: StaticBool = StaticBool::new(false);

fn replace(fd: i32, facts: Facts) {
    if fd > HIGHEST_SEEN.load(Acquire) {
        HIGHEST_SEEN.fetch_max(fd, SeqCst);
    }
    if let Some(context) = FdContext::of_open(fd) {
        let mut state = context.state.lock();
        context.reset(&mut state, if facts::are_distrusted() { Facts::UNKNOWN } else { facts });
        // A call may have begun to wait as soon as the kernel had the new file. It must register again.
        state.fire(!0);
    }
}

/// Notes a descriptor for a new open file.
pub fn made(fd: i32, kind: Kind, is_nonblocking: bool, epoch: Epoch) {
    replace(fd, Facts { kind, knows_flags: true, is_nonblocking, private_in: epoch.0, ..Facts::UNKNOWN });
}

/// Notes a new descriptor about which nothing is known. Its number may have been closed unseen.
pub fn appeared(fd: i32) {
    replace(fd, Facts::UNKNOWN);
}

/// The kind, as far as it is known without asking the kernel.
pub fn known_kind(fd: i32) -> Kind {
    FdContext::of(fd).map_or(Kind::Unknown, |context| context.state.lock().facts.kind)
}

pub fn duplicated(from: i32, to: i32) {
    match ProcFile::of(from) {
        Some(file) => file.attach(to),
        None => replace(to, Facts { kind: known_kind(from), ..Facts::UNKNOWN }),
    }
}

pub fn classify(fiber: Current, fd: i32) -> Kind {
    Descriptor::get(fiber, fd).map_or(Kind::Unknown, |descriptor| descriptor.kind())
}

/// Whether the process may have a signalfd. Without one, `poll` need not ask what it is watching.
#[inline]
pub fn has_signalfds() -> bool {
    HAS_SIGNALFDS.load(Acquire)
}

/// Notes that the process may have a signalfd.
pub fn expect_signalfds() {
    HAS_SIGNALFDS.store(true, SeqCst);
}

/// How many descriptors the kernel's table would have room for without the runtime's own.
pub fn table_size() -> usize {
    (HIGHEST_SEEN.load(Acquire) as usize + 1).next_power_of_two().max(libc::FD_SETSIZE)
}

fn edit<T>(fd: i32, call: impl FnOnce() -> T, change: impl FnOnce(&mut Facts)) -> T {
    let Some(context) = FdContext::of(fd) else { return call() };
    let _flags = context.flags.lock();
    let result = call();
    change(&mut context.state.lock().facts);
    result
}

/// Notes that the file is about to be reachable through another descriptor.
pub fn share(fd: i32) {
    edit(fd, || (), |facts| facts.private_in = 0);
}

/// Notes that a call may block on the descriptor in the kernel, so `O_NONBLOCK` must be left alone.
pub fn leave_to_kernel(fd: i32) {
    edit(fd, || (), |facts| facts.keeps_flags = true);
}

/// Notes that such a call has ended. It may have connected a socket that was waiting for its first write.
pub fn after_blocking_call(fd: i32) {
    if let Some(mut state) = FdContext::of(fd).map(|context| context.state.lock())
        && state.facts.kind == Kind::FastOpen
    {
        state.facts.kind = Kind::Unknown;
    }
}

/// Runs a call that must not come while the runtime has changed the file's flags, or is pushing a cork.
pub fn apart_from_runtime<T>(fd: i32, call: impl FnOnce() -> T) -> T {
    edit(fd, call, |_| ())
}

/// Runs a call that may change the file's flags.
pub fn changing_flags<T>(fd: i32, call: impl FnOnce() -> T) -> T {
    edit(fd, call, |facts| facts.knows_flags = false)
}

/// Runs a call that may change the socket's timeouts.
pub fn changing_timeouts<T>(fd: i32, call: impl FnOnce() -> T) -> T {
    edit(fd, call, |facts| facts.timeouts = [0; 2])
}

/// Notes that the descriptor now behaves as another kind, and so may its duplicates.
pub fn change_kind(fd: i32, kind: Kind) {
    let Some(context) = FdContext::of_open(fd) else { return };
    if kind != Kind::Signals && !context.state.lock().facts.is_private() {
        for (_, other) in CONTEXTS.range(0, usize::MAX) {
            let facts = &mut other.state.lock().facts;
            if facts.kind.is_socket() && !facts.is_private() {
                facts.kind = Kind::Unknown;
            }
        }
    }
    context.state.lock().facts.kind = kind;
}

/// Notes that a short read of the socket no longer proves that nothing is left.
pub fn distrust_short_reads(fd: i32) {
    if let Some(context) = FdContext::of(fd) {
        context.state.lock().facts.had_lasting_event = true;
    }
}
