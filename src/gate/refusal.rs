//! Why the gate stays closed, or the process must fall back to kernel threads.

use alloc::string::String;
use core::fmt::{self, Display, Formatter};

use crate::arch;
use crate::glibc::Fact;
use crate::sys::{self, Errno};

/// An object's name, and an address in its file.
#[derive(Debug)]
pub struct Place(pub(super) String, pub(super) usize);

#[derive(Debug)]
pub enum Refusal {
    Processor,
    ShadowStack,
    OtherThreads,
    Go,
    NewGo,
    NoHeaders,
    NoRoom(Place),
    Modified(Place),
    OutOfReach,
    UnknownGlibc(Fact),
    Forbidden(Errno),
    Resources(Errno),
    Audit,
}

impl Display for Place {
    fn fmt(&self, formatter: &mut Formatter) -> fmt::Result {
        write!(formatter, "{:#x} in {}", self.1, self.0)
    }
}

impl Display for Refusal {
    fn fmt(&self, formatter: &mut Formatter) -> fmt::Result {
        match self {
            Self::Processor => {
                write!(formatter, "the processor or the kernel lacks {}", arch::NEEDED_FEATURES)
            }
            Self::ShadowStack => write!(formatter, "shadow stacks are on"),
            Self::OtherThreads => write!(formatter, "other threads are already running"),
            Self::Go => write!(formatter, "the program holds a Go runtime"),
            Self::NewGo => write!(formatter, "the program has loaded a Go runtime"),
            Self::NoHeaders => write!(formatter, "the headers of a new library are not at its start"),
            Self::NoRoom(place) => write!(formatter, "cannot patch the code at {place}"),
            Self::Modified(place) => write!(formatter, "a breakpoint or another patch is at {place}"),
            Self::OutOfReach => write!(formatter, "no memory is free within reach of the code to patch"),
            Self::UnknownGlibc(fact) => write!(formatter, "this glibc differs from the known ones in {fact}"),
            Self::Forbidden(error) => {
                write!(formatter, "the system forbids changing code: {}", sys::describe(*error))
            }
            Self::Resources(error) => {
                write!(formatter, "cannot set up the main thread: {}", sys::describe(*error))
            }
            Self::Audit => write!(formatter, "EASTIO_AUDIT needs syscall user dispatch, from Linux 5.11"),
        }
    }
}

impl From<Fact> for Refusal {
    fn from(fact: Fact) -> Self {
        Self::UnknownGlibc(fact)
    }
}
