//! Paths under `/proc` that name a thread, and the listing of the process's descriptors.

use alloc::string::String;
use alloc::vec::Vec;
use alloc::{format, vec};

use rustix::fd::IntoRawFd;
use rustix::fs::{MemfdFlags, memfd_create};

use super::vector::Buffers;
use super::{Call, descriptor};
use crate::arch::calls::legacy;
use crate::fiber::{NAME_SIZE, registry};
use crate::io::tracking;
use crate::outcome::Outcome;
use crate::scheduler::placement;
use crate::thread;

use crate::sys::{self, Errno, Sysno, own_fd, user};

const PREFIX: &[u8; 6] = b"/proc/";

fn number(text: &str) -> Option<i32> {
    text.parse().ok().filter(|_| text.starts_with(|first: char| first.is_ascii_digit()))
}

/// Splits what follows `/proc/` into the thread that it names and the rest.
fn split_thread(path: &str, caller: i32, pid: i32) -> Option<(i32, &str)> {
    fn next(path: &str) -> (&str, &str) {
        let path = path.trim_start_matches('/');
        path.split_at(path.find('/').unwrap_or(path.len()))
    }
    let (first, rest) = next(path);
    match (first, next(rest)) {
        ("thread-self", _) => Some((caller, rest)),
        (_, ("task", rest)) if first == "self" || number(first) == Some(pid) => {
            Some((number(next(rest).0)?, next(rest).1))
        }
        _ => Some((number(first).filter(|&id| registry::is_virtual(id))?, rest)),
    }
}

/// What follows `/proc/` in the call's path.
#[inline]
fn proc_path(call: &Call) -> Option<String> {
    let address = call.arguments[path_argument(call)];
    if user::read::<[u8; 6]>(address).as_ref() != Ok(PREFIX) {
        return None;
    }
    let mut buffer = vec![0; libc::PATH_MAX as usize];
    core::str::from_utf8(user::read_string(address + PREFIX.len(), &mut buffer).ok()?).ok().map(String::from)
}

/// The thread that a path under `/proc` names, and the rest of the path.
fn thread_path<'a>(call: &Call, path: Option<&'a str>) -> Option<(i32, &'a str)> {
    let (id, rest) = split_thread(path?, call.fiber.id(), sys::getpid())?;
    registry::with(id, |_| (id, rest))
}

fn path_argument(call: &Call) -> usize {
    use legacy::{access, creat, lstat, open, readlink, stat};
    usize::from(
        ![open, creat, stat, lstat, access, readlink, Some(Sysno::chdir)]
            .into_iter()
            .any(|name| call.is(name)),
    )
}

/// Binds the thread, and makes the call on its kernel thread's files.
fn on_kernel_thread(call: &Call, id: i32, rest: &str) -> Outcome {
    let tid = placement::pin_thread(call.fiber, id, call.name(), false)?;
    let path = format!("/proc/self/task/{tid}{rest}\0");
    call.forward_with(path_argument(call), path.as_ptr() as usize)
}

pub fn inspect(call: &mut Call) -> Outcome {
    match thread_path(call, proc_path(call).as_deref()) {
        Some((id, rest)) if rest.is_empty() && (call.is(legacy::readlink) || call.is(Sysno::readlinkat)) => {
            let result = call.forward()?;
            let [buffer, size] = [1, 2].map(|offset| call.arguments[path_argument(call) + offset]);
            let target = format!("{}/task/{id}", sys::getpid());
            let kept = &target.as_bytes()[..target.len().min(size)];
            user::write_slice(buffer, kept)?;
            Ok(if kept.is_empty() { result } else { kept.len() })
        }
        Some((id, rest)) if registry::is_virtual(id) => on_kernel_thread(call, id, rest),
        _ => call.forward(),
    }
}

fn may_write(call: &Call) -> bool {
    call.is(legacy::creat)
        || call.is(Sysno::openat2)
        || call.int(path_argument(call) + 1) & libc::O_ACCMODE != libc::O_RDONLY
}

pub fn open(call: &mut Call) -> Outcome {
    let path = proc_path(call);
    // AppArmor and SELinux confine a thread through these files.
    if path.as_ref().is_some_and(|path| path.contains("/attr/")) && may_write(call) {
        thread::change_inherited_state(call.fiber, call.name());
    }
    let (fd, thread) = match thread_path(call, path.as_deref()) {
        Some((id, "/comm")) => (open_name(call, id)?, Some(id)),
        Some((id, rest)) if registry::is_virtual(id) || id == call.fiber.id() => {
            (on_kernel_thread(call, id, rest)?, None)
        }
        _ => (call.forward()?, None),
    };
    match thread {
        _ if !descriptor::is_tracked(call) => {}
        Some(id) => tracking::made_thread_name(fd as i32, id),
        None => tracking::appeared(fd as i32),
    }
    Ok(fd)
}

/// A shared fiber has no `comm` file, so it gets one in memory.
fn open_name(call: &Call, id: i32) -> Outcome {
    let (tid, mut name) =
        registry::with(id, |fiber| (fiber.own_tid(), fiber.name().with(|name| name.to_bytes().to_vec())))
            .ok_or(Errno::NOENT)?;
    if let Some(tid) = tid {
        let path = format!("/proc/self/task/{tid}/comm\0");
        return call.forward_with(path_argument(call), path.as_ptr() as usize);
    }
    let closes_on_exec = call.int(path_argument(call) + 1) & libc::O_CLOEXEC != 0;
    let file = memfd_create(c"comm", if closes_on_exec { MemfdFlags::CLOEXEC } else { MemfdFlags::empty() })?;
    name.push(b'\n');
    rustix::io::pwrite(&file, &name, 0)?;
    Ok(file.into_raw_fd() as usize)
}

/// Makes a `write`, and renames a thread if it was to that thread's `comm`.
pub fn write_if_name(call: &Call, buffers: Buffers) -> Outcome {
    let written = call.forward()?;
    if let (Some(id), Buffers::Flat { address, .. }) = (tracking::named_thread(call.int(0)), buffers) {
        let name = &mut [0u8; NAME_SIZE][..written.min(NAME_SIZE)];
        user::read_slice(address, name)?;
        registry::with(id, |fiber| thread::rename(fiber, name)).ok_or(Errno::SRCH)?;
    }
    Ok(written)
}

/// Whether `directory` is one of these under the process's own in `/proc`.
fn is_own(directory: i32, names: &[&str]) -> bool {
    let target =
        rustix::fs::readlink(format!("/proc/thread-self/fd/{directory}"), Vec::new()).unwrap_or_default();
    let rest = target.to_str().ok().and_then(|path| path.strip_prefix(&format!("/proc/{}/", sys::getpid())));
    rest.and_then(|rest| rest.rsplit('/').next()).is_some_and(|last| names.contains(&last))
}

pub fn list(call: &mut Call) -> Outcome {
    const LENGTH_AT: usize = 16;
    const NAME_AT: usize = 19;
    let address = call.arguments[1];
    // This is how a program finds out that its other threads have gone.
    if registry::count() == 1 && call.fiber.worker().is_some() && is_own(call.int(0), &["task"]) {
        thread::stop_workers_if_alone(call.fiber);
    }
    loop {
        let filled = call.forward()?;
        // SAFETY: the kernel has just written this much there.
        let entries = unsafe { core::slice::from_raw_parts_mut(address as *mut u8, filled) };
        let (mut read, mut kept, mut is_fd_directory) = (0, 0, None);
        while let Some(&[low, high]) = entries.get(read + LENGTH_AT..).and_then(<[u8]>::first_chunk) {
            let entry = read..read + usize::from(u16::from_ne_bytes([low, high]));
            let name = entries
                .get(read + NAME_AT..entry.end)
                .and_then(|name| core::ffi::CStr::from_bytes_until_nul(name).ok())
                .ok_or(Errno::IO)?;
            let is_hidden = name.to_str().ok().and_then(number).is_some_and(own_fd::is_hidden)
                && *is_fd_directory.get_or_insert_with(|| is_own(call.int(0), &["fd", "fdinfo"]));
            read = entry.end;
            if !is_hidden {
                if kept != entry.start {
                    entries.copy_within(entry.clone(), kept);
                }
                kept += entry.len();
            }
        }
        if kept > 0 || filled == 0 {
            return Ok(kept);
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn finds_the_thread_in_a_path() {
        let split = |path| super::split_thread(path, 5_000_000, 77);
        assert_eq!(split("thread-self/stat"), Some((5_000_000, "/stat")));
        assert_eq!(split("self/task/4200000/comm"), Some((4_200_000, "/comm")));
        assert_eq!(split("77//task/78"), Some((78, "")));
        assert_eq!(split("4200000/status"), Some((4_200_000, "/status")));
        for other in ["self/stat", "self/task", "78/task/78", "77/status", "cpuinfo"] {
            assert_eq!(split(other), None, "{other}");
        }
    }
}
