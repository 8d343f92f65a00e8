//! How serving a system call can end.

pub use Failure::{CannotPark, Error, Interrupted};
pub use rustix::io::Errno;

pub type Outcome<T = usize> = Result<T, Failure>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// The program gets this error.
    Error(Errno),
    /// The call has had no effect, and the fiber must first serve its attention word. If no signal
    /// handler turns out to be due, the call is always made again.
    Interrupted(Restart),
    /// Only the kernel can do the waiting, on a kernel thread that may block.
    CannotPark,
}

/// Whether an interrupted call is made again after a signal handler, or gives `EINTR`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Restart {
    Always = 1,
    /// If the handler has `SA_RESTART`.
    IfAsked,
    /// Never after a handler.
    IfUnhandled,
}

impl From<Errno> for Failure {
    #[inline]
    fn from(error: Errno) -> Self {
        Error(error)
    }
}

/// Splits what a system call leaves in its result register.
#[inline]
pub fn from_register(value: usize) -> Result<usize, Errno> {
    const MOST_ERRORS: usize = 4095;
    match value.wrapping_neg() {
        error @ 1..=MOST_ERRORS => Err(Errno::from_raw_os_error(error as i32)),
        _ => Ok(value),
    }
}

#[inline]
pub fn to_register(error: Errno) -> usize {
    (error.raw_os_error() as usize).wrapping_neg()
}
