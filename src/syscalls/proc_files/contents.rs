//! Reading, writing and seeking in the files that describe a thread.

use alloc::format;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;

use libc::{O_RDONLY, O_RDWR, O_WRONLY, iovec};
use rustix::fs::OFlags;

use super::describe::describe;
use super::text::Text;
use super::{number, opened, probe, threads, walk};
use crate::fiber::{NAME_SIZE, registry};
use crate::io::Kind;
use crate::io::tracking::{self, Format, Place, ProcFile, Task};
use crate::outcome::{Error, Outcome};
use crate::sys::{self, Errno, Result, Sysno, own_fd, user};
use crate::syscalls::vector::Buffers;
use crate::syscalls::{Call, descriptor};
use crate::thread;

/// Reads from any descriptor, and does not park.
#[inline]
pub fn read(call: &Call, buffers: Buffers) -> Outcome {
    if let Some(file) = opened(call) {
        return read_text(call, &file, buffers);
    }
    let length = call.forward()?;
    match buffers {
        Buffers::Flat { address, .. } if starts_like_a_text(address, length) => {
            read_again(call, buffers, length)
        }
        _ => Ok(length),
    }
}

/// A `stat` or `status` that was opened before the gate, or through a link, is known only by what it gives.
#[inline]
fn starts_like_a_text(address: usize, length: usize) -> bool {
    const ENOUGH: usize = 16;
    let Some(Ok(start)) = (length >= ENOUGH).then(|| user::read::<[u8; ENOUGH]>(address)) else {
        return false;
    };
    let digits = start.iter().take_while(|byte| byte.is_ascii_digit()).count();
    start.starts_with(b"Name:\t")
        || (start[digits..].starts_with(b" (") && number(&start[..digits]).is_some())
}

#[cold]
fn read_again(call: &Call, buffers: Buffers, length: usize) -> Outcome {
    let Some(file) = recognise(call) else { return Ok(length) };
    // The new text may be shorter, and the program may count on zeros after it.
    scatter(buffers, &alloc::vec![0; length])?;
    read_text(call, &file, buffers)
}

fn recognise(call: &Call) -> Option<Arc<ProcFile>> {
    let fd = call.int(0);
    if !descriptor::is_tracked(call) || !matches!(tracking::known_kind(fd), Kind::Unknown | Kind::File) {
        return None;
    }
    let path = probe::path_of(fd);
    let place =
        walk::walk(call, None, &path, true).ok()?.place.filter(|place| matches!(place, Place::Text(..)))?;
    let file = ProcFile::new(place, O_RDONLY);
    file.clone().attach(fd);
    Some(file)
}

/// The offset that the call names, if it does not use the file's position.
fn offset(call: &Call) -> Option<usize> {
    let offset = call.arguments[3];
    match call.name() {
        Sysno::pread64 | Sysno::preadv => Some(offset),
        Sysno::preadv2 | Sysno::pwritev2 if offset != usize::MAX => Some(offset),
        _ => None,
    }
}

/// Whether the kernel refuses the call for its offset or flags.
fn is_refused(call: &Call) -> bool {
    let has_flags =
        (call.is(Sysno::preadv2) || call.is(Sysno::pwritev2)) && call.int(5) & !libc::RWF_HIPRI != 0;
    has_flags || offset(call) > Some(isize::MAX as usize)
}

/// As in the kernel, a read that goes on from the last gets the rest of the same text, and any other a new one.
#[cold]
fn read_text(call: &Call, file: &ProcFile, buffers: Buffers) -> Outcome {
    let Place::Text(task, format) = file.place else { return call.forward() };
    if !matches!(file.access, O_RDONLY | O_RDWR) || buffers.length().is_none() || is_refused(call) {
        return call.forward();
    }
    let cursor = &mut *file.cursor.lock();
    let start = offset(call).unwrap_or(cursor.position);
    if start == 0 || start != cursor.read_to {
        cursor.text = compose(call.int(0), task, format)?;
    }
    let length = scatter(buffers, cursor.text.get(start..).unwrap_or_default())?;
    cursor.read_to = start + length;
    if offset(call).is_none() {
        cursor.position = cursor.read_to;
    }
    Ok(length)
}

fn path(task: Task, format: Format) -> String {
    format!(
        "/proc/{}{}/{}",
        if task.is_process { "" } else { "self/task/" },
        task.tid,
        walk::file_name(format)
    )
}

/// `fd` is the file of `opened.tid`, which may no longer be the best kernel thread to ask.
fn compose(fd: i32, opened: Task, format: Format) -> Result<Vec<u8>> {
    let current = Task { tid: threads::find(opened.id).ok_or(Errno::SRCH)?.1, ..opened };
    let reopen = || own_fd::with_file(&path(current, format), OFlags::RDONLY, own_fd::read_all).ok();
    let (task, bytes) = match (current != opened).then(reopen).flatten() {
        Some(bytes) => (current, bytes),
        None => (opened, own_fd::read_all_from_start(sys::borrow(fd)?)?),
    };
    let mut text = Text { format, bytes };
    describe(task, &mut text)?;
    Ok(text.bytes)
}

/// The address and length of each of the program's buffers.
fn segments(buffers: Buffers) -> Result<Vec<(usize, usize)>> {
    match buffers {
        Buffers::Flat { address, length } => Ok(alloc::vec![(address, length)]),
        Buffers::Scattered { segments, count } => (0..count)
            .map(|index| user::read::<iovec>(segments + index * size_of::<iovec>()))
            .map(|segment| segment.map(|segment| (segment.iov_base as usize, segment.iov_len)))
            .filter(|segment| !matches!(segment, Ok((_, 0))))
            .collect(),
    }
}

fn scatter(buffers: Buffers, bytes: &[u8]) -> Result<usize> {
    let mut done = 0;
    for (address, length) in segments(buffers)? {
        let part = &bytes[done..][..length.min(bytes.len() - done)];
        match user::write_slice(address, part) {
            Ok(()) => done += part.len(),
            Err(error) if done == 0 => return Err(error),
            Err(_) => break,
        }
    }
    Ok(done)
}

/// Writes to any descriptor, and does not park.
#[inline]
pub fn write(call: &Call, buffers: Buffers) -> Outcome {
    match opened(call) {
        Some(file) => write_name(call, &file, buffers),
        None => call.forward(),
    }
}

/// The kernel must not see a write that would rename a stand-in. Each segment is a name, so the last one stays.
#[cold]
fn write_name(call: &Call, file: &ProcFile, buffers: Buffers) -> Outcome {
    let Place::Text(opened, Format::Comm) = file.place else { return call.forward() };
    let is_bad_vector = matches!(buffers, Buffers::Scattered { .. }) && buffers.length().is_none();
    if !matches!(file.access, O_WRONLY | O_RDWR)
        || is_bad_vector
        || is_refused(call)
        || offset(call).is_some()
    {
        return call.forward();
    }
    let (address, length) = segments(buffers)?.pop().unwrap_or_default();
    let name = &mut [0; NAME_SIZE][..length.min(NAME_SIZE - 1)];
    user::read_slice(address, name)?;
    let renamed = registry::with(opened.id, |fiber| {
        thread::rename(fiber, name);
        fiber.own_tid()
    });
    match renamed {
        None if registry::is_virtual(opened.id) => return Err(Error(Errno::SRCH)),
        Some(None) => {}
        Some(Some(tid)) if tid != opened.tid => {
            // Only other processes and `prctl` would see the old name if this fails.
            let path = path(Task { tid, ..opened }, Format::Comm);
            let _ = own_fd::with_file(&path, OFlags::WRONLY, |comm| rustix::io::write(comm, name));
        }
        _ => _ = rustix::io::write(sys::borrow(call.int(0))?, name)?,
    }
    Ok(buffers.length().unwrap_or(0))
}

/// `lseek`.
pub fn seek(call: &mut Call) -> Outcome {
    let Some(file) = opened(call).filter(|file| matches!(file.place, Place::Text(..))) else {
        return call.forward();
    };
    let position = &mut file.cursor.lock().position;
    let base = match call.int(2) {
        libc::SEEK_SET => 0,
        libc::SEEK_CUR => *position as isize,
        _ => return Err(Error(Errno::INVAL)),
    };
    *position = usize::try_from(base.wrapping_add(call.arguments[1] as isize)).map_err(|_| Errno::INVAL)?;
    Ok(*position)
}
