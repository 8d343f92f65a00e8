//! `getdents`: `task` lists the program's threads, and `fd` none of the runtime's descriptors.

use rustix::fs::SeekFrom;

use super::entry::{Entry, Layout, SHORTEST_ENTRY};
use super::probe::{self, At};
use super::{number, opened, threads};
use crate::io::tracking::{Place, ProcFile};
use crate::outcome::{Error, Outcome};
use crate::scheduler::Carrier;
use crate::sys::{self, Errno, Result, Sysno, own_fd, user};
use crate::syscalls::{Call, descriptor};

/// The kernel's positions of `.` and `..` come before those of the threads.
const DOTS: usize = 2;

pub fn list(call: &mut Call) -> Outcome {
    let layout = if call.is(Sysno::getdents64) { Layout::TypeThenName } else { Layout::NameThenType };
    let is_task_list = match opened(call).map(|directory| directory.place) {
        Some(Place::Directory(task)) if threads::find(task.id).is_none() => return Err(Error(Errno::NOENT)),
        Some(place) => place == Place::Tasks,
        None => !descriptor::is_tracked(call) && At(call.int(0), b"").is_task_list(sys::getpid()),
    };
    if is_task_list
        && let Some(position) = (rustix::fs::tell(sys::borrow(call.int(0))?)? as usize).checked_sub(DOTS)
    {
        return list_threads(call, layout, position, 0);
    }
    loop {
        if let Some(filled) = filter(call, layout, call.forward()?)? {
            return Ok(filled);
        }
    }
}

/// Changes the entries that the kernel has given. `None` if it gave some, and none is left.
fn filter(call: &Call, layout: Layout, filled: usize) -> Outcome<Option<usize>> {
    if filled == 0 {
        return Ok(Some(0));
    }
    // SAFETY: the kernel has just written this much there.
    let entries = unsafe { core::slice::from_raw_parts_mut(call.arguments[1] as *mut u8, filled) };
    let (fd, mut read, mut kept) = (call.int(0), 0, 0);
    let (mut pid, mut is_task_list, mut is_fd_list) = (None, None, None);
    while let Some(Entry { length, name, is_directory }) = layout.first(&entries[read..]) {
        let id = number(name);
        // The directory may have been opened in any way, so it is known by what it holds.
        if let Some(id) = id.filter(|_| is_directory)
            && let pid = *pid.get_or_insert_with(sys::getpid)
            && (id == pid || Carrier::has_id(id))
            && *is_task_list.get_or_insert_with(|| At(fd, b"").is_task_list(pid))
        {
            if descriptor::is_tracked(call) {
                ProcFile::new(Place::Tasks, libc::O_RDONLY).attach(fd);
            }
            let position = if id == pid { threads::MAIN } else { threads::FIRST_FIBER };
            return list_threads(call, layout, position, kept).map(Some);
        }
        if !(id.is_some_and(own_fd::is_hidden)
            && *is_fd_list.get_or_insert_with(|| lists_own_descriptors(fd)))
        {
            if kept != read {
                entries.copy_within(read..read + length, kept);
            }
            kept += length;
        }
        read += length;
    }
    Ok((kept > 0).then_some(kept))
}

fn lists_own_descriptors(directory: i32) -> bool {
    let path = probe::path_of(directory);
    let mut names = path.rsplit(|&byte| byte == b'/');
    matches!(names.next(), Some(b"fd" | b"fdinfo"))
        && path.starts_with(b"/proc/")
        && names.next().and_then(number).is_some_and(|id| Carrier::has_id(id) || id == sys::getpid())
}

/// Adds the threads from `position` on to the `filled` bytes that the program's buffer has already.
fn list_threads(call: &Call, layout: Layout, mut position: usize, mut filled: usize) -> Outcome {
    let (address, size) = (call.arguments[1], call.arguments[2] as u32 as usize);
    let mut refusal: Result<()> = Ok(());
    for (own, id) in threads::from(position, size / SHORTEST_ENTRY + 1) {
        let entry = layout.thread(id, DOTS + own + 1);
        let fits = filled + entry.len() <= size;
        refusal =
            if fits { user::write_slice(address.wrapping_add(filled), &entry) } else { Err(Errno::INVAL) };
        if refusal.is_err() {
            break;
        }
        (position, filled) = (own + 1, filled + entry.len());
    }
    rustix::fs::seek(sys::borrow(call.int(0))?, SeekFrom::Start((DOTS + position) as u64))?;
    if filled == 0 {
        refusal?;
    }
    Ok(filled)
}
