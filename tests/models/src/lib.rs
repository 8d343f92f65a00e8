//! loom models of the runtime's scheduling, waiting and waking.
//!
//! Every `#[path]` in this crate names a shipped file. Those are compiled against `stand_ins`, which
//! has loom's locks and atomics, a plainer fiber, and a small kernel whose threads are loom's.
//! The models are a crate of their own, in `models`, so that the shipped files' unit tests stay out.
//! `mutations.txt` lists changes to the shipped files that must each make a model fail.

#![allow(dead_code, reason = "a model uses part of each shipped file")]
#![allow(clippy::missing_safety_doc, reason = "a stand-in is unsafe only to match what it stands for")]

extern crate alloc;

#[path = "../../../src/futex.rs"]
pub mod futex;
#[path = "../../../src/outcome.rs"]
pub mod outcome;
#[allow(unused_imports, reason = "it exports more than the models use")]
#[path = "../../../src/scheduler/mod.rs"]
pub mod scheduler;
#[path = "../../../src/timer.rs"]
pub mod timer;
#[path = "../../../src/wait.rs"]
pub mod wait;

pub mod stand_ins;

// The names that the shipped files import.
pub use stand_ins::{arch, fiber, glibc, io, signal, sync, sys};

#[macro_export]
macro_rules! log {
    ($level:ident, $($message:tt)*) => {
        if false {
            _ = format_args!($($message)*);
        }
    };
}
