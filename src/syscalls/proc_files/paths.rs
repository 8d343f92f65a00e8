//! The calls that take a path. For an ordinary path they make no other call and allocate nothing.

use alloc::vec::Vec;
use alloc::{format, vec};
use core::mem::offset_of;

use libc::{AT_FDCWD, AT_SYMLINK_NOFOLLOW, O_ACCMODE, O_NOFOLLOW, O_PATH, O_RDONLY, O_WRONLY};

use super::probe::{self, At};
use super::walk::{self, Guide, Route};
use super::{opened, threads};
use crate::arch::calls::legacy;
use crate::fiber::registry;
use crate::io::tracking::{self, Place, ProcFile, Task};
use crate::io::{Descriptor, Kind};
use crate::outcome::{Error, Outcome};
use crate::scheduler::placement;
use crate::sync::{AtomicU64, Relaxed};
use crate::sys::{self, Errno, Sysno, user};
use crate::syscalls::{Call, descriptor};
use crate::thread;

/// The id and the kernel thread of the last thread whose directory became the working directory, or 0.
static LAST_ENTERED: AtomicU64 = AtomicU64::new(0);

/// The index of the call's path. If that is 1, a directory descriptor comes before it.
#[inline]
fn path_argument(call: &Call) -> usize {
    use legacy::{access, creat, lstat, open, readlink, stat};
    let without_directory = [open, creat, stat, lstat, access, readlink, Some(Sysno::chdir)];
    usize::from(!without_directory.into_iter().any(|name| call.is(name)))
}

fn directory(call: &Call) -> i32 {
    if path_argument(call) == 0 { AT_FDCWD } else { call.int(0) }
}

/// `None` unless the call opens its path.
fn open_flags(call: &Call) -> Option<i32> {
    match Some(call.name()) {
        legacy::creat => Some(O_WRONLY),
        legacy::open => Some(call.int(1)),
        Some(Sysno::openat) => Some(call.int(2)),
        Some(Sysno::openat2) => user::read::<u64>(call.arguments[2]).ok().map(|flags| flags as i32),
        _ => None,
    }
}

fn reads_link(call: &Call) -> bool {
    call.is(legacy::readlink) || call.is(Sysno::readlinkat)
}

fn follows_last_link(call: &Call) -> bool {
    match call.name() {
        Sysno::newfstatat | Sysno::faccessat2 => call.int(3) & AT_SYMLINK_NOFOLLOW == 0,
        Sysno::statx => call.int(2) & AT_SYMLINK_NOFOLLOW == 0,
        _ => !call.is(legacy::lstat) && !reads_link(call) && open_flags(call).unwrap_or(0) & O_NOFOLLOW == 0,
    }
}

/// Looks at the program's path a piece at a time.
fn has_telling_component(mut address: usize) -> bool {
    const PIECE: usize = 128;
    let mut buffer = [0; PIECE];
    for _ in 0..2 * libc::PATH_MAX as usize / PIECE {
        let Ok(piece) = user::read_string(address, &mut buffer) else { break };
        let mut names = piece.rsplit(|&byte| byte == b'/');
        let last = names.next().unwrap_or_default();
        if names.any(|name| walk::is_telling(name, false)) {
            return true;
        } else if piece.len() < PIECE {
            return walk::is_telling(last, true);
        }
        // A telling name that was cut short is in the next piece whole.
        address += PIECE - last.len().min(PIECE / 2);
    }
    false
}

/// `None` if the kernel has an error to report.
fn read_path(address: usize) -> Option<Vec<u8>> {
    let mut path = vec![0; libc::PATH_MAX as usize];
    let length = user::read_string(address, &mut path).ok()?.len();
    (length < path.len()).then(|| path[..length].to_vec())
}

impl Guide for Call<'_> {
    fn pid(&self) -> i32 {
        sys::getpid()
    }

    fn caller(&self) -> i32 {
        self.fiber.id()
    }

    fn locate(&self, prefix: &[u8]) -> Option<Place> {
        let (pid, directory) = (self.pid(), directory(self));
        let entered = Some(LAST_ENTERED.load(Relaxed))
            .filter(|&packed| packed != 0 && directory == AT_FDCWD && !prefix.starts_with(b"/"))
            .map(|packed| ((packed >> 32) as i32, packed as i32));
        // A link of the program's may lead to `thread-self`, which is the carrier's.
        let threads = [(pid, pid), (self.caller(), self.fiber.carrier().tid())];
        At(directory, prefix).locate(pid, entered.into_iter().chain(threads))
    }

    fn is_fiber(&self, id: i32) -> bool {
        registry::with(id, |_| ()).is_some()
    }

    fn find(&self, id: i32) -> Option<(i32, i32)> {
        threads::find(id)
    }

    fn own_kernel_thread(&self, task: Task, file: &[u8]) -> Outcome<i32> {
        let Some(flags) = open_flags(self) else { return Ok(task.tid) };
        // AppArmor and SELinux confine a thread through these files.
        if file == b"attr" && flags & O_ACCMODE != O_RDONLY {
            thread::change_inherited_state(self.fiber, self.name());
        }
        if registry::is_virtual(task.id) || (task.id == self.caller() && !task.is_process) {
            placement::pin_thread(self.fiber, task.id, self.name(), false)
        } else {
            Ok(task.tid)
        }
    }
}

/// Where the call's path leads, unless it is an ordinary one.
#[inline]
fn route(call: &Call) -> Outcome<Option<Route>> {
    let index = path_argument(call);
    let start = if index == 0 { None } else { opened(call).map(|directory| directory.place) };
    if start.is_some() || has_telling_component(call.arguments[index]) {
        follow(call, start)
    } else {
        Ok(None)
    }
}

#[cold]
fn follow(call: &Call, start: Option<Place>) -> Outcome<Option<Route>> {
    let path = read_path(call.arguments[path_argument(call)]);
    path.map(|path| walk::walk(call, start, &path, follows_last_link(call))).transpose()
}

/// Makes the call with the path that the kernel knows.
#[inline]
fn forward(call: &Call, route: Option<&Route>) -> Outcome {
    let Some(route) = route else { return call.forward() };
    let path = [&route.path[..], b"\0"].concat();
    match call.forward_with(path_argument(call), path.as_ptr() as usize) {
        // The `/proc` of an outer namespace has other ids, and only the kernel knows the caller's.
        Err(Error(Errno::NOENT)) if route.follows_own_link => call.forward(),
        outcome => outcome,
    }
}

pub fn open(call: &mut Call) -> Outcome {
    let route = route(call)?;
    if !descriptor::is_tracked(call) {
        return open_untracked(call, route);
    }
    let fd = forward(call, route.as_ref())?;
    match route.and_then(|route| route.place.zip(open_flags(call))) {
        Some((place @ Place::Directory(_), flags)) => ProcFile::new(place, flags).attach(fd as i32),
        Some((place @ Place::Text(..), flags)) if flags & O_PATH == 0 => {
            ProcFile::new(place, flags).attach(fd as i32)
        }
        _ => tracking::appeared(fd as i32),
    }
    Ok(fd)
}

/// What is read from such a descriptor cannot be changed, so no stand-in will do.
#[cold]
fn open_untracked(call: &Call, first: Option<Route>) -> Outcome {
    match first.as_ref().and_then(|route| route.place) {
        Some(Place::Directory(task) | Place::Text(task, _)) if registry::is_virtual(task.id) => {
            placement::pin_thread(call.fiber, task.id, call.name(), false)?;
            forward(call, route(call)?.as_ref())
        }
        _ => forward(call, first.as_ref()),
    }
}

/// `access` and `readlink`.
pub fn inspect(call: &mut Call) -> Outcome {
    let route = route(call)?;
    let (buffer, size) = (call.arguments[path_argument(call) + 1], call.int(path_argument(call) + 2));
    if !route.as_ref().is_some_and(|route| route.is_own_link && reads_link(call) && size > 0) {
        return forward(call, route.as_ref());
    }
    let target = format!("{}/task/{}", sys::getpid(), call.fiber.id());
    let kept = &target.as_bytes()[..target.len().min(size as usize)];
    user::write_slice(buffer, kept)?;
    Ok(kept.len())
}

/// `chdir` and `fchdir`.
pub fn change_directory(call: &mut Call) -> Outcome {
    let route = if call.is(Sysno::chdir) { route(call)? } else { None };
    let result = forward(call, route.as_ref())?;
    let place = if call.is(Sysno::chdir) {
        route.and_then(|route| route.place)
    } else {
        opened(call).map(|directory| directory.place)
    };
    if let Some(Place::Directory(Task { id, tid, .. })) = place {
        LAST_ENTERED.store((id as u64) << 32 | tid as u64, Relaxed);
    }
    Ok(result)
}

/// Where a `stat` call puts what matters here. The low half of a longer field is first.
struct Layout {
    block_size: usize,
    mode: usize,
    links: usize,
}

const STAT: Layout = Layout {
    block_size: offset_of!(libc::stat, st_blksize),
    mode: offset_of!(libc::stat, st_mode),
    links: offset_of!(libc::stat, st_nlink),
};

const STATX: Layout = Layout {
    block_size: offset_of!(libc::statx, stx_blksize),
    mode: offset_of!(libc::statx, stx_mode),
    links: offset_of!(libc::statx, stx_nlink),
};

/// The `stat` family. The link count of `task` is how some programs count their threads.
pub fn stat(call: &mut Call) -> Outcome {
    const TASKS_MODE: u16 = libc::S_IFDIR as u16 | 0o555;
    let route = if call.is(Sysno::fstat) { None } else { route(call)? };
    let (status, layout) = if call.is(Sysno::statx) {
        (call.arguments[4], STATX)
    } else {
        (call.arguments[if call.is(Sysno::newfstatat) { 2 } else { 1 }], STAT)
    };
    let result = if is_about_descriptor(call) {
        stat_and_classify(call, status + layout.mode)
    } else {
        forward(call, route.as_ref())
    }?;
    if user::read(status + layout.block_size) == Ok(probe::BLOCK_SIZE)
        && user::read(status + layout.mode) == Ok(TASKS_MODE)
        && is_about_task_list(call, route)
    {
        user::write(status + layout.links, &(threads::count() as u32 + 2))?;
    }
    Ok(result)
}

/// glibc's `fstat` is `newfstatat` with an empty path.
fn is_about_descriptor(call: &Call) -> bool {
    call.is(Sysno::fstat) || (call.is(Sysno::newfstatat) && user::read(call.arguments[1]) == Ok(0u8))
}

/// Most programs ask about a file before they read it, which spares the runtime asking too.
fn stat_and_classify(call: &Call, mode_at: usize) -> Outcome {
    if call.is_bound() || !descriptor::is_tracked(call) {
        return call.forward();
    }
    let mut result = Ok(0);
    Descriptor::classify(call.fiber, call.int(0), || {
        result = call.forward();
        let mode: u32 = result.ok().and_then(|_| user::read(mode_at).ok())?;
        (mode & libc::S_IFMT == libc::S_IFREG).then_some(Kind::File)
    });
    result
}

#[cold]
fn is_about_task_list(call: &Call, route: Option<Route>) -> bool {
    let path = match route {
        Some(route) => route.path,
        None if call.is(Sysno::fstat) => Vec::new(),
        None => read_path(call.arguments[path_argument(call)]).unwrap_or_default(),
    };
    At(directory(call), &path).is_task_list(sys::getpid())
}
