//! Makes `/proc` show the process its own threads, and none of the runtime's threads or descriptors.
//!
//! Every descriptor is one of the kernel's own files, so flags, permissions and errors are the kernel's. For a
//! shared fiber it is the file of a *stand-in*, a kernel thread with the same settings. Only what is read from
//! it is changed.

mod contents;
mod describe;
mod entry;
mod listing;
mod paths;
mod probe;
mod text;
mod threads;
mod walk;

use alloc::sync::Arc;

pub use contents::{read, seek, write};
pub use listing::list;
pub use paths::{change_directory, inspect, open, stat};
pub use threads::expect_raw_threads;

use super::{Call, descriptor};
use crate::io::tracking::ProcFile;

/// What the call's first argument stands for, if it is one of these files.
#[inline]
fn opened(call: &Call) -> Option<Arc<ProcFile>> {
    ProcFile::of(call.int(0)).filter(|_| descriptor::is_tracked(call))
}

/// The number that a name under `/proc` spells. The kernel takes no sign and no leading zero.
#[inline]
fn number(name: &[u8]) -> Option<i32> {
    match name {
        [b'0'] | [b'1'..=b'9', ..] => core::str::from_utf8(name).ok()?.parse().ok(),
        _ => None,
    }
}
