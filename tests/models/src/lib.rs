//! loom models of the runtime's scheduling, waiting and waking.
//!
//! Every `#[path]` in this crate names a shipped file. Those are compiled against `stand_ins`, which
//! has loom's locks and atomics, a plainer fiber, and a small kernel whose threads are loom's.
//! `mutations.txt` lists changes to the shipped files that must each make a model fail.

#![cfg(test)]
#![allow(dead_code, reason = "a model uses part of each shipped file")]
#![allow(clippy::duplicate_mod, reason = "some models need files that are private to the scheduler")]

extern crate alloc;

#[path = "../../../src/futex.rs"]
mod futex;
#[path = "../../../src/outcome.rs"]
mod outcome;
#[allow(unused_imports, reason = "it exports more than the models use")]
#[path = "../../../src/scheduler/mod.rs"]
mod scheduler;
#[path = "../../../src/timer.rs"]
mod timer;
#[path = "../../../src/wait.rs"]
mod wait;

mod models;
mod stand_ins;

// The names that the shipped files import.
use stand_ins::{arch, fiber, glibc, io, signal, sync, sys};

#[macro_export]
macro_rules! log {
    ($level:ident, $($message:tt)*) => {
        if false {
            _ = format_args!($($message)*);
        }
    };
}
