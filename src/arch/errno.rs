//! The kernel's error numbers.

use core::fmt::{self, Debug, Display, Formatter};

/// As wide as a call's result, so that a `Result` of the two is returned in registers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Errno(usize);

macro_rules! from_libc {
    ($($name:ident)+) => { $(pub const $name: Self = Self(libc::$name as usize);)+ };
}

impl Errno {
    from_libc!(EAGAIN EALREADY EBADF ECHILD ECONNRESET EDEADLK EEXIST EFAULT EFBIG EINPROGRESS EINTR EINVAL);
    from_libc!(EIO ELOOP EMFILE ENOENT ENOMEM ENOSYS EOPNOTSUPP EPERM EPIPE ESHUTDOWN ESRCH ETIMEDOUT);

    /// The kernel's own codes, which programs never see. After a handler, the call is restarted if
    /// the handler has `SA_RESTART`, always, or never. With no handler it is always restarted.
    pub const ERESTARTSYS: Self = Self(512);
    pub const ERESTARTNOINTR: Self = Self(513);
    pub const ERESTARTNOHAND: Self = Self(514);
    pub const ENOTSUPP: Self = Self(524);

    #[inline]
    pub fn new(number: i32) -> Self {
        Self(number as usize)
    }

    #[inline]
    pub fn into_raw(self) -> i32 {
        self.0 as i32
    }

    /// Splits what a system call leaves in its result register.
    #[inline]
    pub fn from_ret(value: usize) -> Result<usize, Self> {
        if value.wrapping_neg().wrapping_sub(1) < 4095 { Err(Self(value.wrapping_neg())) } else { Ok(value) }
    }

    #[inline]
    pub fn into_ret(self) -> usize {
        self.0.wrapping_neg()
    }
}

impl Display for Errno {
    fn fmt(&self, formatter: &mut Formatter) -> fmt::Result {
        match raw_syscalls::Errno::new(self.into_raw()).description() {
            Some(description) => formatter.write_str(description),
            None => write!(formatter, "error {}", self.0),
        }
    }
}

impl Debug for Errno {
    fn fmt(&self, formatter: &mut Formatter) -> fmt::Result {
        Display::fmt(self, formatter)
    }
}
