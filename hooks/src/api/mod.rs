//! The C API. `exports/` checks pointers and holds the header's text; the rest is the mechanism.
//!
//! Every API fiber is a glibc thread that was placed on a worker. Callbacks run on *runners*, which
//! are such fibers, and take tasks from a `Lane`. Timers and events only queue tasks. Without the
//! gate the same threads are kernel threads, and one more polls for each `Manager`.
//!
//! Functions that take a `&Fiber` are runtime code: see `Caller::enter`.

mod baton;
mod caller;
mod channels;
mod events;
mod exports;
mod fibers;
mod guards;
mod lane;
mod manager;
mod pool;
mod runner;
mod timers;

use libc::c_void;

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
    if code == 0 { Ok(()) } else { Err(runtime::sys::Errno::new(code)) }
}

/// The child of a `fork` has none of the threads, so every handle goes stale.
extern "C" fn after_fork() {
    // SAFETY: this is the child, in `fork`, which holds none of these locks.
    let alone = unsafe { runtime::sync::Alone::new() };
    let reset = || {
        manager::after_fork(&alone);
        runner::after_fork();
        fibers::RECORDS.after_fork(&alone);
        timers::TIMERS.after_fork(&alone);
        guards::GUARDS.after_fork(&alone);
        channels::CHANNELS.after_fork(&alone);
    };
    if runtime::gate::inside(|_| reset()).is_none() {
        reset();
        runtime::io::IoManager::forget_all(&alone);
    }
    caller::Caller::with(caller::Caller::forget);
}
