//! Asks the kernel where under `/proc` a path or a descriptor leads. It opens nothing.

use alloc::format;
use alloc::vec::Vec;

use rustix::fs::{AtFlags, CWD, Stat};

use crate::io::tracking::{Place, Task};
use crate::sys;

/// With no size and no real device, this marks a file of `/proc`.
pub const BLOCK_SIZE: u32 = 1024;
const ROOT_INODE: u64 = 1;

/// A path, and the descriptor that it is relative to.
#[derive(Clone, Copy)]
pub struct At<'a>(pub i32, pub &'a [u8]);

impl At<'_> {
    /// The device and inode of what `more` leads to from here, if that is in a `/proc`.
    fn identity(self, more: &str) -> Option<(u64, u64)> {
        let Self(directory, path) = self;
        let directory = sys::borrow(directory).unwrap_or(CWD);
        let separator: &[u8] = if path.is_empty() { b"" } else { b"/" };
        let path = [path, separator, more.as_bytes()].concat();
        let Stat { st_dev, st_ino, st_size, st_blksize, .. } =
            rustix::fs::statat(directory, path, AtFlags::empty()).ok()?;
        (st_blksize as u32 == BLOCK_SIZE && st_size == 0 && rustix::fs::major(st_dev) == 0)
            .then_some((st_dev, st_ino))
    }

    /// Whether it is the process's `task` directory, which is the only one that has the main thread in it.
    pub fn is_task_list(self, pid: i32) -> bool {
        self.identity(&format!("{pid}/../../task/{pid}")).is_some()
    }

    /// `threads` are those whose directory it could be, each with its kernel thread.
    pub fn locate(self, pid: i32, threads: impl IntoIterator<Item = (i32, i32)>) -> Option<Place> {
        let here = self.identity(".")?;
        if here.1 == ROOT_INODE {
            return Some(Place::Root);
        }
        // A thread's directory is its own sibling too, so it is tried first.
        let is_here = |task: &Task| {
            let parent = if task.is_process { ".." } else { "../../task" };
            self.identity(&format!("{parent}/{}", task.tid)) == Some(here)
        };
        let mut tasks = threads
            .into_iter()
            .flat_map(|(id, tid)| [false, true].map(|is_process| Task { id, tid, is_process }));
        tasks.find(is_here).map(Place::Directory).or_else(|| self.is_task_list(pid).then_some(Place::Tasks))
    }
}

/// The kernel's name for an open file, or nothing.
pub fn path_of(fd: i32) -> Vec<u8> {
    rustix::fs::readlink(format!("/proc/thread-self/fd/{fd}"), Vec::new()).unwrap_or_default().into_bytes()
}
