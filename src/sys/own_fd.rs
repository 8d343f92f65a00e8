//! The runtime's own descriptors, which the program can neither see nor destroy.

use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::vec::Vec;

use rustix::buffer::spare_capacity;
use rustix::fd::{AsFd, BorrowedFd, IntoRawFd, OwnedFd};
use rustix::fs::{Mode, OFlags};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::{Errno, Result, await_briefly, borrow};
use crate::sync::{
    AcqRel, Acquire, AtomicI32, AtomicU32, AtomicU64, ForkChild, GlobalLock, Rank, Relaxed, Release,
};

/// The kernel's table, and so the cost of `fork`, grows with the highest open number.
const HIGHEST_WANTED: u64 = 1 << 15;

/// Every hidden number. One with no `OwnFd` is the duplicate that a blocked call got when its descriptor was closed.
static HIDDEN: GlobalLock<{ Rank::HiddenDescriptors as usize }, BTreeMap<i32, Option<&'static OwnFd>>> =
    GlobalLock::new(BTreeMap::new());
/// Bounds on the keys of `HIDDEN`, so that most numbers need no lock.
static LOWEST: AtomicI32 = AtomicI32::new(i32::MAX);
static HIGHEST: AtomicI32 = AtomicI32::new(-1);

/// Held while the runtime takes a number or moves one.
static NUMBERING: GlobalLock<{ Rank::DescriptorNumbering as usize }, ()> = GlobalLock::new(());
/// The program's calls that are replacing or closing numbers which it may not have open.
static REPLACEMENTS: AtomicU32 = AtomicU32::new(0);

/// Runs `work` while none of the program's calls can replace a descriptor that it opens.
fn exclusively<R>(work: impl FnOnce() -> R) -> R {
    let _numbering = NUMBERING.lock();
    await_briefly(u64::MAX, || REPLACEMENTS.load(Acquire) == 0);
    work()
}

/// Runs a call of the program's that replaces or closes these numbers. `None` if one has become ours.
pub fn unless_hidden<R>(first: i32, last: i32, call: impl FnOnce() -> R) -> Option<R> {
    {
        let _numbering = NUMBERING.lock();
        HIDDEN.lock().range(first..=last).next().is_none().then(|| REPLACEMENTS.fetch_add(1, Relaxed))?;
    }
    let result = call();
    REPLACEMENTS.fetch_sub(1, Release);
    Some(result)
}

/// Opens a file for the length of `work`, which may take no lock but the heap's.
pub fn with_file<R>(path: &str, flags: OFlags, work: impl FnOnce(BorrowedFd) -> Result<R>) -> Result<R> {
    exclusively(|| work(rustix::fs::open(path, flags | OFlags::CLOEXEC, Mode::empty())?.as_fd()))
}

/// Calls `read`, which appends, until it has no more.
fn collect(read: impl Fn(&mut Vec<u8>) -> Result<usize>) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    loop {
        bytes.try_reserve(2048).map_err(|_| Errno::NOMEM)?;
        if read(&mut bytes)? == 0 {
            return Ok(bytes);
        }
    }
}

pub fn read_all(file: BorrowedFd) -> Result<Vec<u8>> {
    collect(|bytes| rustix::io::read(file, spare_capacity(bytes)))
}

/// Leaves the file's position alone.
pub fn read_all_from_start(file: BorrowedFd) -> Result<Vec<u8>> {
    collect(|bytes| {
        let offset = bytes.len() as u64;
        rustix::io::pread(file, spare_capacity(bytes), offset)
    })
}

/// Reads a file under `/proc` or `/sys`.
pub fn read_text(path: &str) -> Option<String> {
    String::from_utf8(with_file(path, OFlags::RDONLY, read_all).ok()?).ok()
}

#[inline]
pub fn is_hidden(fd: i32) -> bool {
    fd >= LOWEST.load(Relaxed) && fd <= HIGHEST.load(Relaxed) && HIDDEN.lock().contains_key(&fd)
}

pub fn hidden_between(first: i32, last: i32) -> Vec<i32> {
    HIDDEN.lock().range(first..=last).map(|(&fd, _)| fd).collect()
}

pub fn soft_limit() -> u64 {
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

/// Duplicates `fd` to a hidden number, for a call that is blocked on it.
pub fn hide(fd: BorrowedFd) -> Result<i32> {
    exclusively(|| duplicate(fd, None))
}

/// Takes as high a number as there is room for.
fn duplicate(fd: BorrowedFd, owner: Option<&'static OwnFd>) -> Result<i32> {
    let mut hidden = HIDDEN.lock();
    let top = soft_limit().min(HIGHEST_WANTED) as i32;
    let mut depth = hidden.range(..top).count() as i32 + 1;
    let number = loop {
        match rustix::io::fcntl_dupfd_cloexec(fd, (top - depth).max(3)) {
            Ok(duplicate) => break duplicate.into_raw_fd(),
            Err(Errno::MFILE) if depth < top => depth *= 2,
            Err(error) => return Err(error),
        }
    };
    hidden.insert(number, owner);
    LOWEST.fetch_min(number, Relaxed);
    HIGHEST.fetch_max(number, Relaxed);
    Ok(number)
}

/// Stops hiding a number, and leaves it open for the program to replace.
pub fn reveal(fd: i32) {
    HIDDEN.lock().remove(&fd);
}

/// If an `OwnFd` has this number, moves it and reveals the number. `hurry` ends a use that blocks.
/// False if a blocked call has it.
pub fn vacate(fd: i32, hurry: impl Fn()) -> Result<bool> {
    exclusively(|| {
        let entry = HIDDEN.lock().get(&fd).copied();
        if let Some(Some(owner)) = entry {
            reveal(owner.replace(duplicate(borrow(fd)?, Some(owner))?, hurry));
        }
        Ok(!matches!(entry, Some(None)))
    })
}

pub fn close(fd: i32) {
    let mut hidden = HIDDEN.lock();
    if hidden.remove(&fd).is_some() {
        // SAFETY: it was hidden, so it is ours.
        unsafe { rustix::io::close(fd) };
    }
}

/// Runs `open` with the soft limit raised, so that descriptors go where they take nothing from the
/// program. Only for a process with one thread, since others would notice.
pub fn above_the_limit<R>(open: impl FnOnce() -> R) -> R {
    let limit = getrlimit(Resource::Nofile);
    let raised = HIGHEST_WANTED.min(limit.maximum.unwrap_or(u64::MAX));
    if limit.current.is_none_or(|soft| soft >= raised) {
        return open();
    }
    // If it is refused, the descriptors go just below the limit.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(raised), ..limit });
    let result = open();
    let _ = setrlimit(Resource::Nofile, limit);
    result
}

pub fn after_fork(_: &ForkChild) {
    REPLACEMENTS.store(0, Relaxed);
    for fd in hidden_between(0, i32::MAX) {
        close(fd);
    }
}

/// A hidden descriptor that moves when the program wants its number.
#[derive(Default)]
pub struct OwnFd {
    /// The number in the high half, 0 when closed, and the calls that are using it in the low half.
    state: AtomicU64,
    /// The calls that are still using the number from before a move.
    old_users: AtomicU32,
}

impl OwnFd {
    pub fn open(&'static self, open: impl FnOnce() -> Result<OwnedFd>) -> Result<()> {
        exclusively(|| {
            self.replace(duplicate(open()?.as_fd(), Some(self))?, || ());
            Ok(())
        })
    }

    /// Calls `work` with the number, which stays ours until it returns.
    #[inline]
    pub fn with<R>(&self, work: impl FnOnce(BorrowedFd) -> Result<R>) -> Result<R> {
        let number = self.state.fetch_add(1, Acquire) >> 32;
        let result = match number {
            0 => Err(Errno::BADF),
            _ => borrow(number as i32).and_then(work),
        };
        let leave = |state| (state >> 32 == number && state as u32 > 0).then(|| state - 1);
        if self.state.fetch_update(Release, Relaxed, leave).is_err() {
            self.old_users.fetch_sub(1, Release);
        }
        result
    }

    /// Changes the number, and waits until nobody uses the old one. `hurry` ends a use that blocks.
    fn replace(&self, number: i32, hurry: impl Fn()) -> i32 {
        let old = self.state.swap((number as u64) << 32, AcqRel);
        self.old_users.fetch_add(old as u32, AcqRel);
        await_briefly(u64::MAX, || {
            let is_free = self.old_users.load(Acquire) == 0;
            if !is_free {
                hurry();
            }
            is_free
        });
        (old >> 32) as i32
    }

    pub fn close(&self) {
        exclusively(|| close(self.replace(0, || ())));
    }
}

#[cfg(test)]
mod tests;
