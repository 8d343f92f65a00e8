//! `src/sys`, on the model's kernel.

use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::LazyLock;

pub use raw_syscalls::Sysno;

use super::kernel::{Kernel, Thread};
pub use crate::outcome::Errno;
use crate::sync::{AtomicU32, SeqCst};

pub type Result<T> = std::result::Result<T, Errno>;

/// Socket options and `poll` are refused, which the runtime takes for the defaults.
macro_rules! syscall {
    ($($argument:expr),+) => {
        $crate::sys::perform(($($argument),+))
    };
}
pub(crate) use syscall;

pub unsafe fn perform<T>(_: T) -> Result<usize> {
    Err(Errno::NOSYS)
}

pub fn describe(error: Errno) -> Errno {
    error
}

pub fn gettid() -> i32 {
    Thread::current().id
}

/// Questions about its flags go to a real file, which is a blocking one.
#[derive(Clone, Copy)]
pub struct Borrowed(i32);

impl AsFd for Borrowed {
    fn as_fd(&self) -> BorrowedFd<'_> {
        static NULL: LazyLock<File> = LazyLock::new(|| File::open("/dev/null").unwrap());
        NULL.as_fd()
    }
}

pub fn borrow(fd: i32) -> Result<Borrowed> {
    Ok(Borrowed(fd))
}

pub fn push_segment(fd: i32) -> Result<()> {
    Kernel::get().sockets.push(fd)
}

/// Its time never runs out.
pub fn sleep_on(word: &AtomicU32, value: u32, _: Option<u64>) -> bool {
    Kernel::get().sleep(word, value, false);
    true
}

pub fn sleep_unless_set(
    word: &AtomicU32,
    value: u32,
    deadline: Option<clock::Deadline>,
    attention: &AtomicU32,
) {
    if deadline.is_some_and(clock::Deadline::has_passed) {
        loom::thread::yield_now();
    } else if attention.load(SeqCst) == 0 {
        Kernel::get().sleep(word, value, false);
    }
}

pub fn wake_sleeper(word: &AtomicU32) {
    Kernel::get().wake(word);
}

pub fn has_sleeper(word: &AtomicU32) -> bool {
    Kernel::get().has_sleeper(word)
}

/// What the monitor sleeps on.
pub mod shared_futex {
    pub use super::wake_sleeper;
    use super::{AtomicU32, Kernel};

    pub fn sleep_on(word: &AtomicU32, value: u32, nanoseconds: Option<u64>) {
        let kernel = Kernel::get();
        match (nanoseconds, kernel.timeouts.get().checked_sub(1)) {
            (Some(nanoseconds), Some(left)) => {
                kernel.timeouts.set(left);
                kernel.now.set(kernel.now.get() + nanoseconds);
            }
            _ => kernel.sleep(word, value, nanoseconds.is_some()),
        }
    }

    pub fn clear_at_exit(_: Option<&AtomicU32>) {}
}

/// Has no time limit, so the models say nothing about a wait that runs out.
pub fn await_briefly(_: u64, mut is_done: impl FnMut() -> bool) {
    const MOST_ROUNDS: usize = 100;
    let mut rounds = (0..MOST_ROUNDS).map(|round| {
        if round > 0 {
            loom::thread::yield_now();
        }
        is_done()
    });
    assert!(rounds.any(|is_done| is_done), "a brief wait never ends");
}

/// Every run is measured as taking no time, yet seems long while it lasts. No CPU time is ever used,
/// so a fiber that holds up its worker looks blocked to the monitor.
pub mod clock {
    use super::{Kernel, SeqCst};

    pub fn avoid_vdso() {}

    pub const MICROSECOND: u64 = 1000;
    pub const MILLISECOND: u64 = 1000 * MICROSECOND;
    pub const SECOND: u64 = 1000 * MILLISECOND;

    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub enum Clock {
        Monotonic,
        Realtime,
    }

    impl Clock {
        pub fn now(self) -> u64 {
            Kernel::get().now.get()
        }
    }

    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Deadline {
        pub clock: Clock,
        pub at: u64,
    }

    impl Deadline {
        pub fn after(at: u64) -> Self {
            Self { clock: Clock::Monotonic, at }
        }

        /// The caller then wakes whoever sleeps until one.
        pub fn pass_all() {
            Kernel::get().have_deadlines_passed.store(true, SeqCst);
        }

        pub fn has_passed(self) -> bool {
            Kernel::get().have_deadlines_passed.load(SeqCst)
        }
    }

    pub fn ticks() -> u64 {
        0
    }

    pub fn between(_: u64, _: u64) -> u64 {
        0
    }

    pub fn since(_: u64) -> u64 {
        MILLISECOND
    }

    pub fn cpu_time(_: Option<i32>) -> Option<u64> {
        None
    }

    pub fn from_timespec(_: rustix::time::Timespec) -> u64 {
        unreachable!("socket options are refused")
    }

    pub fn to_timespec(_: u64) -> rustix::time::Timespec {
        unreachable!("no model gives a worker a timer")
    }
}

pub mod cpus {
    pub fn digest_of_settings(_: i32) -> u64 {
        0
    }
}

pub mod heap {
    pub fn trim() {}
}

pub mod held_signals {
    #[derive(Default)]
    pub struct HeldSignals;

    impl HeldSignals {
        pub fn clear(&self) {}

        pub fn set(&self) -> u64 {
            0
        }

        pub fn take(&self, _: u64) -> Option<()> {
            None
        }
    }
}

pub mod memory {
    use super::Result;

    /// All carriers get the same mapping. Their stacks are elsewhere, and nobody reads it.
    pub fn map(size: usize) -> Result<usize> {
        static MAPPING: std::sync::OnceLock<usize> = std::sync::OnceLock::new();
        Ok(*MAPPING.get_or_init(|| vec![0usize; size / size_of::<usize>()].leak().as_mut_ptr() as usize))
    }

    pub unsafe fn guard(_: usize, _: usize) -> Result<()> {
        Ok(())
    }

    pub use guard as unmap;
}

pub mod signals {
    use super::{Kernel, Result};
    use crate::arch::signal_frame::AltStack;

    pub type SignalSet = u64;

    pub fn open_on_workers() -> SignalSet {
        FAULTS | bit(KICK)
    }

    pub const ALL: SignalSet = !1;
    pub const ALWAYS_OPEN: SignalSet = 0;
    pub const FAULTS: SignalSet = 0;
    pub const KICK: i32 = 1;
    pub const SET_SIZE: usize = 8;

    pub const fn bit(signal: i32) -> SignalSet {
        1 << signal
    }

    pub fn kick(tid: i32) {
        Kernel::get().kick(tid);
    }

    pub fn set_mask(mask: SignalSet) -> SignalSet {
        mask
    }

    pub fn pending() -> SignalSet {
        0
    }

    pub fn exists(_: i32) -> bool {
        true
    }

    pub unsafe fn set_alt_stack(stack: &AltStack) -> Result<AltStack> {
        Ok(AltStack { ..*stack })
    }
}

pub mod own_fd {
    use std::os::fd::{BorrowedFd, OwnedFd};

    use super::{AtomicU32, Borrowed, Errno, Kernel, Result};
    use crate::stand_ins::sockets::Sockets;

    /// The number that a hidden duplicate gets.
    pub const HIDDEN: i32 = 1;

    /// A word that a poller can sleep on.
    #[derive(Default)]
    pub struct OwnFd(pub AtomicU32);

    impl OwnFd {
        pub fn open(&self, _: impl FnOnce() -> Result<OwnedFd>) -> Result<()> {
            Ok(())
        }

        /// The only use in a model is a tickle, which ignores the result.
        pub fn with<R>(&self, _: impl FnOnce(BorrowedFd) -> Result<R>) -> Result<R> {
            Kernel::get().post_event(&self.0);
            Err(Errno::NOSYS)
        }

        pub fn close(&self) {}
    }

    pub fn hide(fd: Borrowed) -> Result<i32> {
        Sockets::get().assign(HIDDEN, Some(Sockets::get().socket(fd.0)?));
        Ok(HIDDEN)
    }

    pub fn close(fd: i32) {
        Sockets::get().assign(fd, None);
    }

    pub fn is_hidden(fd: i32) -> bool {
        fd == HIDDEN
    }

    pub fn vacate(_: i32, _: impl Fn()) -> Result<bool> {
        Ok(false)
    }

    pub fn reveal(_: i32) {}

    pub fn read_text(_: &str) -> Option<String> {
        None
    }
}

pub mod table {
    use crate::stand_ins::leak;
    use crate::stand_ins::sockets::DESCRIPTORS;
    use crate::sync::ForkChild;

    /// # Safety
    /// Nothing is asked here, since the entries come from `Default`.
    pub unsafe trait Zeroable {}

    pub struct Table<T: 'static>(std::sync::Mutex<&'static [T]>);

    // SAFETY: loom runs one thread at a time.
    unsafe impl<T> Sync for Table<T> {}

    impl<T: Default> Table<T> {
        pub const fn empty() -> Self {
            Self(std::sync::Mutex::new(&[]))
        }

        pub fn get(&self, index: usize) -> Option<&'static T> {
            self.0.lock().unwrap().get(index)
        }

        pub fn get_or_grow(&self, index: usize) -> Option<&'static T> {
            self.get(index)
        }

        pub fn range(&self, first: usize, last: usize) -> impl Iterator<Item = (usize, &'static T)> {
            (first..=last).map_while(|index| Some((index, self.get(index)?)))
        }

        pub fn clear(&self, _: &ForkChild) {
            *self.0.lock().unwrap() = leak(<[T; DESCRIPTORS]>::default());
        }
    }
}

pub mod user {
    pub trait Plain {}

    impl<T> Plain for T {}
}
