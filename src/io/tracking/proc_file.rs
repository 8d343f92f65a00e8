//! The open files under `/proc` that show something of the program's threads.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ptr::null_mut;

use crate::io::context::{FdContext, State};
use crate::io::facts::Facts;
use crate::io::kind::Kind;
use crate::sync::{AtomicPtr, Mutex, Relaxed};
use crate::sys::table::{Table, Zeroable};

/// A thread's directory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Task {
    pub id: i32,
    /// The kernel thread whose directory it really is. A shared fiber has only a stand-in.
    pub tid: i32,
    /// It is `/proc/ID`, which has the times of the whole process, and not an entry of `task`.
    pub is_process: bool,
}

/// The files that describe a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Stat,
    Status,
    Comm,
    Schedstat,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Root,
    /// The directory of another process, or one of its threads'.
    OtherProcess,
    /// The process's `task`.
    Tasks,
    Directory(Task),
    Text(Task, Format),
}

/// How far a text has been read. The kernel's own position stays where it was.
#[derive(Default)]
pub struct Cursor {
    pub position: usize,
    /// The text that the last read was given part of, and where that part ended.
    pub text: Vec<u8>,
    pub read_to: usize,
}

/// Duplicates of a descriptor share it.
pub struct ProcFile {
    pub place: Place,
    /// The `O_ACCMODE` bits of its flags.
    pub access: i32,
    pub cursor: Mutex<Cursor>,
}

/// Null, or from `Arc::into_raw`. The lock of the descriptor's state guards it, and its kind says whether it is
/// current. So a `close` or a `fork` need not know of it.
#[derive(Default)]
struct Slot(AtomicPtr<ProcFile>);

// SAFETY: a null pointer.
unsafe impl Zeroable for Slot {}

static SLOTS: Table<Slot> = Table::empty();

impl Slot {
    fn replace(&self, file: Option<Arc<ProcFile>>, _: &mut State) -> Option<Arc<ProcFile>> {
        let old = self.0.swap(file.map_or(null_mut(), |file| Arc::into_raw(file).cast_mut()), Relaxed);
        // SAFETY: the slot owned that count.
        (!old.is_null()).then(|| unsafe { Arc::from_raw(old) })
    }

    #[cold]
    fn current(&self, fd: i32) -> Option<Arc<ProcFile>> {
        let state = &mut *FdContext::of_open(fd)?.state.lock();
        let file = self.0.load(Relaxed);
        if state.facts.kind != Kind::ProcFile || file.is_null() {
            self.replace(None, state);
            return None;
        }
        // SAFETY: the slot owns a count, and keeps it while the lock is held.
        unsafe {
            Arc::increment_strong_count(file);
            Some(Arc::from_raw(file))
        }
    }
}

impl ProcFile {
    pub fn new(place: Place, flags: i32) -> Arc<Self> {
        Arc::new(Self { place, access: flags & libc::O_ACCMODE, cursor: Mutex::default() })
    }

    /// For any other descriptor this takes no lock.
    #[inline]
    pub fn of(fd: i32) -> Option<Arc<Self>> {
        SLOTS.get(usize::try_from(fd).ok()?).filter(|slot| !slot.0.load(Relaxed).is_null())?.current(fd)
    }

    /// Notes that the open descriptor stands for this file.
    pub fn attach(self: Arc<Self>, fd: i32) {
        super::appeared(fd);
        if let (Some(slot), Some(context)) = (SLOTS.get_or_grow(fd as usize), FdContext::of(fd)) {
            let state = &mut *context.state.lock();
            state.facts = Facts { kind: Kind::ProcFile, ..Facts::UNKNOWN };
            slot.replace(Some(self), state);
        }
    }
}
