//! A thread's name, as `prctl` and `/proc` know it.

use core::fmt::{Display, Formatter, Result};

use crate::sync::{AtomicU64, Relaxed};

pub const NAME_SIZE: usize = 16;

#[repr(C)]
#[derive(Default)]
pub struct Name([AtomicU64; 2]);

impl Name {
    /// Padded with at least one NUL.
    pub fn padded(&self) -> [u8; NAME_SIZE] {
        (u128::from(self.0[0].load(Relaxed)) | u128::from(self.0[1].load(Relaxed)) << 64).to_le_bytes()
    }

    pub fn with<R>(&self, read: impl FnOnce(&core::ffi::CStr) -> R) -> R {
        read(core::ffi::CStr::from_bytes_until_nul(&self.padded()).unwrap_or_default())
    }

    /// Keeps what fits, up to the first NUL.
    #[inline]
    pub fn set(&self, name: &[u8]) {
        let mut padded = [0; NAME_SIZE];
        let kept = name.iter().take(NAME_SIZE - 1).take_while(|&&byte| byte != 0);
        for (to, from) in padded.iter_mut().zip(kept) {
            *to = *from;
        }
        let packed = u128::from_le_bytes(padded);
        self.0[0].store(packed as u64, Relaxed);
        self.0[1].store((packed >> 64) as u64, Relaxed);
    }

    #[inline]
    pub fn copy_from(&self, other: &Self) {
        for (to, from) in self.0.iter().zip(&other.0) {
            to.store(from.load(Relaxed), Relaxed);
        }
    }
}

/// Shows the program's text with its control characters escaped.
pub struct Printable<'a>(pub &'a [u8]);

impl Display for Printable<'_> {
    fn fmt(&self, formatter: &mut Formatter) -> Result {
        alloc::string::String::from_utf8_lossy(self.0).escape_debug().fmt(formatter)
    }
}
