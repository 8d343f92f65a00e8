//! loom models of the runtime's waiting and waking.
//!
//! The files named below are the shipped ones. They are compiled against `stand_ins`, which has
//! loom's locks and atomics, a thread for each fiber, and a small kernel. A lost wake-up shows as a
//! deadlock. `mutations.txt` lists changes to the shipped files that must each make a model fail.

#![cfg(test)]
#![allow(dead_code, reason = "a model uses part of each shipped file")]

extern crate alloc;

#[path = "../../../src/scheduler/bell.rs"]
mod bell;
#[path = "../../../src/io/blocking.rs"]
mod blocking;
#[path = "../../../src/io/context.rs"]
mod context;
#[path = "../../../src/io/descriptor.rs"]
mod descriptor;
#[path = "../../../src/futex.rs"]
mod futex;
#[path = "../../../src/scheduler/inbox.rs"]
mod inbox;
#[path = "../../../src/io/kind.rs"]
mod kind;
#[path = "../../../src/io/lifecycle.rs"]
mod lifecycle;
#[path = "../../../src/fiber/park_state.rs"]
mod park_state;
#[path = "../../../src/scheduler/queue.rs"]
mod queue;
#[path = "../../../src/io/readiness.rs"]
mod readiness;
#[path = "../../../src/scheduler/turn.rs"]
mod turn;
#[path = "../../../src/wait.rs"]
mod wait;
#[path = "../../../src/io/waiter.rs"]
mod waiter;

mod models;
mod stand_ins;

// The names that the shipped files import.
use context::cancel_all;
use descriptor::Descriptor;
use kind::Kind;
use stand_ins::event_loop::{CANNOT_PARK, IoManager};
use stand_ins::{arch, event_loop, fiber, scheduler, signal, subscription, sync, sys};
