//! `src/sys`, on the model's kernel.

use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::LazyLock;

pub use raw_syscalls::{Errno, Sysno};

use super::kernel::Kernel;
use crate::sync::{AtomicU32, SeqCst};

pub type Result<T> = std::result::Result<T, Errno>;

/// Socket options and `poll` are refused, which the runtime takes for the defaults.
macro_rules! syscall {
    ($($argument:expr),+) => {
        $crate::sys::refuse(($($argument),+))
    };
}
pub(crate) use syscall;

pub unsafe fn refuse<T>(_: T) -> Result<usize> {
    Err(Errno::ENOSYS)
}

pub fn errno(error: rustix::io::Errno) -> Errno {
    Errno::new(error.raw_os_error())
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

/// A sleep with a time limit may end at once.
pub fn sleep_on(word: &AtomicU32, value: u32, nanoseconds: Option<u64>) {
    let (lock, woken) = &Kernel::get().futex;
    let held = lock.lock().unwrap();
    if nanoseconds.is_none() && word.load(SeqCst) == value {
        drop(woken.wait(held));
    }
}

pub fn wake_sleeper(_: &AtomicU32) {
    let (lock, woken) = &Kernel::get().futex;
    let _held = lock.lock().unwrap();
    woken.notify_one();
}

/// Has no time limit, so the models say nothing about a wait that runs out.
pub fn await_briefly(_: u64, mut is_done: impl FnMut() -> bool) {
    while !is_done() {
        loom::thread::yield_now();
    }
}

pub mod clock {
    use crate::stand_ins::leak;
    use crate::sync::{AtomicBool, SeqCst};

    pub const MICROSECOND: u64 = 1000;
    pub const MILLISECOND: u64 = 1000 * MICROSECOND;
    pub const SECOND: u64 = 1000 * MILLISECOND;

    /// Passes when the model says so.
    #[derive(Clone, Copy)]
    pub struct Deadline {
        pub at: u64,
        has_passed: &'static AtomicBool,
    }

    impl Deadline {
        pub fn after(at: u64) -> Self {
            Self { at, has_passed: leak(AtomicBool::new(false)) }
        }

        pub fn pass(self) {
            self.has_passed.store(true, SeqCst);
        }

        pub fn has_passed(self) -> bool {
            self.has_passed.load(SeqCst)
        }
    }

    pub fn from_timespec(_: rustix::time::Timespec) -> u64 {
        unreachable!("socket options are refused")
    }
}

pub mod own_fd {
    use super::{Borrowed, Kernel, Result};

    /// The number that a hidden duplicate gets.
    pub const HIDDEN: i32 = 1;

    pub enum OwnFd {}

    impl OwnFd {
        pub fn vacate(&self, _: fn()) -> Result<()> {
            match *self {}
        }
    }

    pub fn hide(fd: Borrowed, _: Option<&OwnFd>) -> Result<i32> {
        Kernel::get().assign(HIDDEN, Some(Kernel::get().socket(fd.0)?));
        Ok(HIDDEN)
    }

    pub fn close(fd: i32) {
        Kernel::get().assign(fd, None);
    }

    pub fn is_hidden(fd: i32) -> bool {
        fd == HIDDEN
    }

    pub fn owner(_: i32) -> Option<&'static OwnFd> {
        None
    }

    pub fn reveal(_: i32) {}
}

pub mod table {
    use crate::stand_ins::kernel::DESCRIPTORS;
    use crate::stand_ins::leak;
    use crate::sync::Alone;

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

        pub fn clear(&self, _: &Alone) {
            *self.0.lock().unwrap() = leak(<[T; DESCRIPTORS]>::default());
        }
    }
}

pub mod user {
    pub trait Plain {}

    impl<T> Plain for T {}
}
