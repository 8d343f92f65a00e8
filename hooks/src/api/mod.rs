//! The C API. `exports/` checks pointers and holds the header's text; the rest is the mechanism.
//!
//! Every API fiber is a glibc thread that was placed on a worker. Callbacks run on *runners*, which
//! are such fibers, and take tasks from a `Lane`. Timers and events only queue tasks. Without the
//! gate the same threads are kernel threads, and one more polls for each `Manager`.
//!
//! Functions that take a `Current` are runtime code: see `Caller::enter`.

mod caller;
mod channels;
mod events;
mod exports;
mod fair_lock;
mod fibers;
mod guards;
mod lane;
mod manager;
mod pool;
mod runner;
mod timers;

use std::cell::Cell;
use std::mem::ManuallyDrop;

use libc::c_void;
use runtime::fiber::Fiber;
use runtime::sync::{ForkChild, Frozen};

pub use caller::is_used_by_fibers;
pub use runner::stop_if_alone;

/// A function of the program's, with its argument.
#[derive(Clone, Copy)]
pub struct Callback {
    function: unsafe extern "C" fn(*mut c_void),
    argument: usize,
}

impl Callback {
    fn new(function: exports::eastio_callback_t, argument: *mut c_void) -> Option<Self> {
        Some(Self { function: function?, argument: argument as usize })
    }

    /// Not for runtime code. It may end the thread, so no caller's frame may need dropping.
    #[inline]
    fn call(self) {
        // SAFETY: the program gave the two together.
        unsafe { (self.function)(self.argument as *mut c_void) }
    }
}

/// Turns what a pthread function returns into a result.
fn status(code: libc::c_int) -> runtime::sys::Result<()> {
    if code == 0 { Ok(()) } else { Err(runtime::sys::Errno::from_raw_os_error(code)) }
}

thread_local! {
    /// From `before_fork` until the handler that follows it.
    static FROZEN: Cell<Option<ManuallyDrop<Frozen>>> = const { Cell::new(None) };
}

/// The gate does this for a fiber's `fork`.
extern "C" fn before_fork() {
    FROZEN.set(Fiber::of_caller().is_none().then(|| ManuallyDrop::new(Frozen::all())));
}

extern "C" fn thaw() {
    drop(FROZEN.take().map(ManuallyDrop::into_inner));
}

/// The child of a `fork` has none of the threads, so every handle goes stale.
extern "C" fn after_fork() {
    thaw();
    // SAFETY: this is the child, in `fork`, which holds none of these locks.
    let child = unsafe { ForkChild::new() };
    let reset = || {
        manager::after_fork();
        runner::after_fork();
        fibers::RECORDS.after_fork(&child);
        timers::TIMERS.after_fork(&child);
        guards::GUARDS.after_fork(&child);
        channels::CHANNELS.after_fork(&child);
    };
    if runtime::gate::inside(|_| reset()).is_none() {
        reset();
        runtime::scheduler::forget_all(&child);
        runtime::io::after_fork(&child);
        runtime::sys::own_fd::after_fork(&child);
    }
    caller::Caller::with(caller::Caller::forget);
}
