//! The eastio runtime: runs a program's threads as fibers by catching glibc's system calls.
//!
//! A module imports only from those listed above it. The gate can be entered from inside `malloc`,
//! the loader or a signal handler, so nothing here may call libc or use thread-local storage.
//! `docs/architecture.md` is the guide.

#![cfg_attr(not(test), no_std)]

#[cfg(not(all(target_arch = "x86_64", target_os = "linux", target_env = "gnu")))]
compile_error!("eastio runs on x86-64 Linux with glibc");

extern crate alloc;

pub mod arch;

pub mod sync;

pub mod sys;

pub mod glibc;

pub mod fiber;

pub mod timer;

pub mod scheduler;

pub mod signal;

pub mod wait;

pub mod futex;

pub mod io;

pub mod thread;

pub mod syscalls;

pub mod gate;

mod inspect;
