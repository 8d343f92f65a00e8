//! Reads a process that runs on eastio, from outside. Everything in its memory is untrusted: it may be
//! corrupt, or change between two reads. So every count has a bound and no address is assumed valid.

#![forbid(unsafe_code)]

pub mod image;
pub mod layout;
pub mod memory;
pub mod state;
pub mod unwind;
pub mod wait;
