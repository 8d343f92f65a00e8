//! All assembly, and all else that differs between processors. A port is a new folder with the same names.

#[cfg(not(all(target_arch = "x86_64", target_os = "linux", target_env = "gnu")))]
compile_error!("eastio runs on x86-64 Linux with glibc");

#[cfg(target_arch = "x86_64")]
mod x86_64;
#[cfg(target_arch = "x86_64")]
pub use x86_64::*;
