//! The eastio runtime: runs a program's threads as fibers by catching glibc's system calls.
//!
//! A module imports only from those listed above it, which `make test-layers` checks. Where it must
//! call upwards, it declares a trait that the higher module implements. The gate can be entered from
//! inside `malloc`, the loader or a signal handler, so nothing here may call libc or use thread-local
//! storage. `docs/architecture.md` is the guide.

#![cfg_attr(not(test), no_std)]

extern crate alloc;

pub mod outcome;

pub mod sync;

pub mod arch;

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

#[cfg(test)]
mod testing;
