//! Lines on standard error.

use core::fmt::Arguments;

use crate::sync::{AtomicU8, Relaxed};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Level {
    Off,
    #[default]
    Warn,
    Info,
    Debug,
}

static LEVEL: AtomicU8 = AtomicU8::new(Level::Warn as u8);

pub fn set_level(level: Level) {
    LEVEL.store(level as u8, Relaxed);
}

#[inline]
pub fn is_enabled(level: Level) -> bool {
    level as u8 <= LEVEL.load(Relaxed)
}

#[cold]
#[inline(never)]
pub fn write(message: Arguments) {
    if let Ok(stderr) = super::borrow(libc::STDERR_FILENO) {
        // There is nowhere to report a failure to.
        let _ = rustix::io::write(stderr, alloc::format!("eastio: {message}\n").as_bytes());
    }
}

/// `log!(Info, "format", ...)`
#[macro_export]
macro_rules! log {
    ($level:ident, $($message:tt)*) => {
        if $crate::sys::log::is_enabled($crate::sys::log::Level::$level) {
            $crate::sys::log::write(format_args!($($message)*));
        }
    };
}
