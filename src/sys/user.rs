//! The program's memory, reached as the kernel reaches it: a bad pointer gives `EFAULT`.
//!
//! An address must be one that the program gave. Its memory lies outside Rust's rules, as a file's does.

use core::mem::MaybeUninit;

use super::{Errno, Result};
use crate::arch::clone::CloneArguments;
use crate::arch::signal_frame::{AltStack, SignalInfo};
use crate::arch::{PAGE, user_access};

/// A type that any bytes are a value of.
///
/// # Safety
/// That must be so.
pub unsafe trait Plain: Copy {}

macro_rules! plain {
    ($($name:ty),*) => {$(
        // SAFETY: integers, and C structures of integers and raw pointers.
        unsafe impl Plain for $name {}
    )*};
}
plain!(u8, i16, u16, i32, u32, i64, u64, usize, AltStack, SignalInfo, rustix::time::Timespec);
plain!(
    libc::iovec,
    libc::msghdr,
    libc::cmsghdr,
    libc::pollfd,
    libc::timeval,
    libc::sock_filter,
    libc::sock_fprog,
    CloneArguments
);

// SAFETY: an array has no bytes but those of its elements.
unsafe impl<T: Plain, const N: usize> Plain for [T; N] {}

#[inline]
fn copy(to: usize, from: usize, length: usize) -> Result<()> {
    // SAFETY: one side is ours and of this length; the program vouched for the other, or it faults.
    unsafe { user_access::copy(to, from, length) }.then_some(()).ok_or(Errno::FAULT)
}

#[inline]
pub fn read<T: Plain>(address: usize) -> Result<T> {
    let mut value = MaybeUninit::<T>::uninit();
    copy(value.as_mut_ptr() as usize, address, size_of::<T>())?;
    // SAFETY: every byte was copied, and any bytes are a `T`.
    Ok(unsafe { value.assume_init() })
}

#[inline]
pub fn read_optional<T: Plain>(address: usize) -> Result<Option<T>> {
    (address != 0).then(|| read(address)).transpose()
}

pub fn read_slice<T: Plain>(address: usize, into: &mut [T]) -> Result<()> {
    copy(into.as_mut_ptr() as usize, address, size_of_val(into))
}

/// Reads a C string, or as much of it as fits.
pub fn read_string(address: usize, into: &mut [u8]) -> Result<&[u8]> {
    let mut length = 0;
    while length < into.len() {
        // The next page may be unmapped, so it is touched only if the string goes on.
        let at = address.wrapping_add(length);
        let end = into.len().min(length + PAGE - at % PAGE);
        read_slice(at, &mut into[length..end])?;
        if let Some(nul) = into[length..end].iter().position(|&byte| byte == 0) {
            return Ok(&into[..length + nul]);
        }
        length = end;
    }
    Ok(into)
}

#[inline]
pub fn write<T: Plain>(address: usize, value: &T) -> Result<()> {
    write_slice(address, core::slice::from_ref(value))
}

#[inline]
pub fn write_optional<T: Plain>(address: usize, value: &T) -> Result<()> {
    if address == 0 { Ok(()) } else { write(address, value) }
}

#[inline]
pub fn write_slice<T: Plain>(address: usize, values: &[T]) -> Result<()> {
    copy(address, values.as_ptr() as usize, size_of_val(values))
}

/// Replaces a word atomically, and returns what it was.
pub fn update(address: usize, change: impl Fn(u32) -> u32) -> Result<u32> {
    let mut seen = read(address)?;
    loop {
        let expected = seen;
        // SAFETY: the program asked for this word to be changed; a bad address faults and is caught.
        if !unsafe { user_access::compare_exchange(address, &mut seen, change(expected)) } {
            return Err(Errno::FAULT);
        }
        if seen == expected {
            return Ok(seen);
        }
    }
}
