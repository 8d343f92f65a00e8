//! Which threads the program has, and which kernel thread's files stand for each.
//!
//! They are its fibers, a main thread that has ended, and the *raw* threads that it made with `clone` itself.

use alloc::vec;
use alloc::vec::Vec;

use rustix::fd::{AsRawFd, BorrowedFd};
use rustix::fs::OFlags;

use super::entry::Layout;
use super::number;
use crate::fiber::{Fiber, registry};
use crate::scheduler::Carrier;
use crate::sync::{AtomicBool, Relaxed};
use crate::sys::{self, Result, Sysno, own_fd, syscall};
use crate::syscalls::identity;

/// Positions in the order of the threads. Each keeps its own for life, whoever comes and goes.
pub const MAIN: usize = 0;
pub const FIRST_FIBER: usize = 1;
const FIRST_RAW: usize = FIRST_FIBER + registry::MOST_SLOTS;

static MAY_HAVE_RAW_THREADS: AtomicBool = AtomicBool::new(false);

/// Called before the program makes one.
pub fn expect_raw_threads() {
    MAY_HAVE_RAW_THREADS.store(true, Relaxed);
}

fn kernel_threads(tasks: BorrowedFd) -> Result<Vec<i32>> {
    let (mut tids, mut buffer) = (Vec::new(), vec![0; 16 << 10]);
    loop {
        // SAFETY: the kernel writes no more than the buffer's length.
        let filled =
            unsafe { syscall!(Sysno::getdents64, tasks.as_raw_fd(), buffer.as_mut_ptr(), buffer.len()) }?;
        if filled == 0 {
            return Ok(tids);
        }
        let mut entries = &buffer[..filled];
        while let Some(entry) = Layout::TypeThenName.first(entries) {
            tids.extend(number(entry.name));
            entries = &entries[entry.length..];
        }
    }
}

/// In rising order. Without `/proc` there is no way to find them.
fn raw_threads(pid: i32) -> Vec<i32> {
    if !MAY_HAVE_RAW_THREADS.load(Relaxed) {
        return Vec::new();
    }
    let mut tids = own_fd::with_file("/proc/self/task", OFlags::RDONLY, kernel_threads).unwrap_or_default();
    tids.retain(|&tid| tid != pid && !Carrier::has_id(tid));
    tids.sort_unstable();
    tids
}

/// The main thread counts until the process ends.
pub fn count() -> usize {
    let pid = sys::getpid();
    let has_main_ended = registry::with(pid, |_| ()).is_none();
    registry::count() + usize::from(has_main_ended) + raw_threads(pid).len()
}

/// The positions and ids of up to `most` threads, from position `first` on.
pub fn from(first: usize, most: usize) -> Vec<(usize, i32)> {
    let pid = sys::getpid();
    let mut found = Vec::from_iter((first == MAIN).then_some((MAIN, pid)));
    // One that is still being made has no kernel thread to show, and may yet change its id.
    let is_listed =
        |fiber: &Fiber| fiber.id() != pid && (fiber.worker().is_some() || fiber.own_tid().is_some());
    registry::with_all_from(first.saturating_sub(FIRST_FIBER), |fibers| {
        let listed = fibers.filter(|fiber| is_listed(fiber)).take(most);
        found.extend(listed.map(|fiber| (FIRST_FIBER + registry::slot(fiber), fiber.id())));
    });
    if found.len() < most {
        let raw = raw_threads(pid).into_iter().map(|tid| (FIRST_RAW + tid as usize, tid));
        found.extend(raw.filter(|&(position, _)| position >= first));
    }
    found.truncate(most);
    found
}

/// The id that the program knows a thread by, and the kernel thread whose files stand for it. `None` for a
/// fiber that has ended and for a kernel thread of the runtime's. Any other id is for the kernel to judge.
pub fn find(id: i32) -> Option<(i32, i32)> {
    match registry::with(id, Fiber::id) {
        Some(id) => Some((id, identity::stand_in(id))).filter(|&(_, tid)| !registry::is_virtual(tid)),
        None if registry::is_virtual(id) || (Carrier::has_id(id) && id != sys::getpid()) => None,
        None => Some((id, id)),
    }
}
