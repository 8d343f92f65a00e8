//! Follows a path through `/proc`, and turns it into one that the kernel knows.

use alloc::format;
use alloc::vec::Vec;

use super::number;
use crate::fiber::registry;
use crate::io::tracking::{Format, Place, Task};
use crate::outcome::Outcome;
use crate::sys::Errno;

/// What the walk cannot tell from the path.
pub trait Guide {
    fn pid(&self) -> i32;

    fn caller(&self) -> i32;

    /// Where the kernel comes to by this much of the path.
    fn locate(&self, prefix: &[u8]) -> Option<Place>;

    fn is_fiber(&self, id: i32) -> bool;

    /// As `threads::find`.
    fn find(&self, id: i32) -> Option<(i32, i32)>;

    /// The kernel thread to take one of the files from that no stand-in has right.
    fn own_kernel_thread(&self, task: Task, file: &[u8]) -> Outcome<i32>;
}

/// The files that differ between the kernel threads of one scheduler, or that only their own thread may write.
fn needs_own_kernel_thread(name: &[u8]) -> bool {
    matches!(
        name,
        b"arch_status"
            | b"attr"
            | b"children"
            | b"fail-nth"
            | b"io"
            | b"latency"
            | b"loginuid"
            | b"make-it-fail"
            | b"sched"
            | b"stack"
            | b"syscall"
            | b"timerslack_ns"
            | b"wchan"
    )
}

pub fn file_name(format: Format) -> &'static str {
    match format {
        Format::Stat => "stat",
        Format::Status => "status",
        Format::Comm => "comm",
        Format::Schedstat => "schedstat",
    }
}

#[inline]
fn format_of(name: &[u8]) -> Option<Format> {
    let formats = [Format::Stat, Format::Status, Format::Comm, Format::Schedstat];
    formats.into_iter().find(|&format| file_name(format).as_bytes() == name)
}

/// Whether a path with this component may need more than the kernel would do.
#[inline]
pub fn is_telling(name: &[u8], is_last: bool) -> bool {
    matches!(name, b"task" | b"thread-self" | b"attr")
        || (is_last && format_of(name).is_some())
        || number(name).is_some_and(registry::is_virtual)
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Route {
    /// For the kernel.
    pub path: Vec<u8>,
    /// Where it leads, if that is a place that matters.
    pub place: Option<Place>,
    /// It ends at the link `thread-self`, and does not follow it.
    pub is_own_link: bool,
    pub follows_own_link: bool,
}

/// `start` is where a relative path starts, if that is known. `follows` says that a link at the end is followed.
pub fn walk(guide: &impl Guide, start: Option<Place>, path: &[u8], follows: bool) -> Outcome<Route> {
    let place = start.filter(|_| !path.starts_with(b"/"));
    let mut route = Route { place, ..Route::default() };
    for piece in path.split_inclusive(|&byte| byte == b'/') {
        let name = piece.strip_suffix(b"/").unwrap_or(piece);
        let is_last = name.len() == piece.len();
        if route.path == b"/proc/" {
            route.place = Some(Place::Root);
        } else if route.place.is_none() && is_telling(name, is_last) {
            route.place = guide.locate(&route.path);
        }
        if is_last && !follows && matches!(name, b"self" | b"thread-self") {
            route.is_own_link = name == b"thread-self" && route.place == Some(Place::Root);
            route.place = None;
        }
        route.step(guide, name)?;
        route.path.extend_from_slice(&piece[name.len()..]);
    }
    Ok(route)
}

impl Route {
    fn step(&mut self, guide: &impl Guide, name: &[u8]) -> Outcome<()> {
        self.place = match (self.place, name, number(name)) {
            (place, b"" | b".", _) => place,
            (Some(Place::Root), b"thread-self", _) => {
                self.follows_own_link = true;
                self.path.extend_from_slice(b"self/task/");
                return self.enter(guide, guide.caller(), false);
            }
            (Some(Place::Root), b"self", _) => Some(process(guide.pid())),
            (Some(Place::Root), _, Some(id)) if guide.is_fiber(id) || id == guide.pid() => {
                return self.enter(guide, id, true);
            }
            (Some(Place::Root | Place::OtherProcess), _, Some(_))
            | (Some(Place::OtherProcess), b"task", _) => Some(Place::OtherProcess),
            (Some(Place::Tasks), _, Some(id)) => return self.enter(guide, id, false),
            (Some(Place::Tasks), b"..", _) => Some(process(guide.pid())),
            (Some(Place::Directory(task)), b"..", _) => {
                Some(if task.is_process { Place::Root } else { Place::Tasks })
            }
            (Some(Place::Directory(task)), ..) => self.look_inside(guide, task, name)?,
            _ => None,
        };
        self.path.extend_from_slice(name);
        Ok(())
    }

    fn enter(&mut self, guide: &impl Guide, id: i32, is_process: bool) -> Outcome<()> {
        let (id, tid) = guide.find(id).ok_or(Errno::NOENT)?;
        self.path.extend_from_slice(format!("{tid}").as_bytes());
        self.place = Some(Place::Directory(Task { id, tid, is_process }));
        Ok(())
    }

    /// The thread may have got another kernel thread since its directory was opened, or may need one now.
    fn look_inside(&mut self, guide: &impl Guide, task: Task, name: &[u8]) -> Outcome<Option<Place>> {
        let mut current = Task { tid: guide.find(task.id).ok_or(Errno::NOENT)?.1, ..task };
        if needs_own_kernel_thread(name) {
            current.tid = guide.own_kernel_thread(current, name)?;
        }
        if current != task {
            self.path.extend_from_slice(format!("../{}/", current.tid).as_bytes());
        }
        let tasks = (task.is_process && name == b"task").then_some(Place::Tasks);
        Ok(tasks.or(format_of(name).map(|format| Place::Text(current, format))))
    }
}

fn process(pid: i32) -> Place {
    Place::Directory(Task { id: pid, tid: pid, is_process: true })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::outcome::Error;

    const PID: i32 = 77;
    const STAND_IN: i32 = 78;
    const BOUND: i32 = 79;
    const FIBER: i32 = 5_000_000;

    /// A process with one fiber, and another `/proc` at `/mnt/p`.
    struct Example;

    impl Guide for Example {
        fn pid(&self) -> i32 {
            PID
        }

        fn caller(&self) -> i32 {
            FIBER
        }

        fn locate(&self, prefix: &[u8]) -> Option<Place> {
            assert!(!prefix.starts_with(b"/proc/") || prefix.ends_with(b"/mnt/p/"), "a needless question");
            prefix.ends_with(b"/mnt/p/").then_some(Place::Root)
        }

        fn is_fiber(&self, id: i32) -> bool {
            id == FIBER
        }

        fn find(&self, id: i32) -> Option<(i32, i32)> {
            [(PID, PID), (FIBER, STAND_IN)].into_iter().find(|thread| thread.0 == id)
        }

        fn own_kernel_thread(&self, _: Task, _: &[u8]) -> Outcome<i32> {
            Ok(BOUND)
        }
    }

    const THREAD: Task = Task { id: FIBER, tid: STAND_IN, is_process: false };
    const STAT: Option<Place> = Some(Place::Text(THREAD, Format::Stat));

    #[track_caller]
    fn check(start: Option<Place>, path: &str, for_kernel: &str, place: Option<Place>) {
        let route = walk(&Example, start, path.as_bytes(), true).unwrap();
        assert_eq!((core::str::from_utf8(&route.path).unwrap(), route.place), (for_kernel, place));
    }

    #[test]
    fn a_fibers_id_becomes_its_stand_ins() {
        check(None, "/proc/thread-self/stat", "/proc/self/task/78/stat", STAT);
        check(None, "/proc//77/./task/5000000//stat", "/proc//77/./task/78//stat", STAT);
        check(
            None,
            "/proc/self/task/77/../5000000/",
            "/proc/self/task/77/../78/",
            Some(Place::Directory(THREAD)),
        );
        check(None, "/proc/thread-self/fd/3", "/proc/self/task/78/fd/3", None);
        check(None, "/proc/5000000/task", "/proc/78/task", Some(Place::Tasks));
        let whole = Place::Text(Task { is_process: true, ..THREAD }, Format::Comm);
        check(None, "/proc/5000000/comm", "/proc/78/comm", Some(whole));
    }

    #[test]
    fn the_kernel_is_asked_where_the_path_does_not_tell() {
        check(None, "/task/mnt/p/thread-self/stat", "/task/mnt/p/self/task/78/stat", STAT);
        check(None, "/proc/1/root/mnt/p/thread-self/stat", "/proc/1/root/mnt/p/self/task/78/stat", STAT);
    }

    #[test]
    fn other_paths_stay_as_they_are() {
        for path in ["/proc/stat", "/proc/9/task/9/stat", "/proc/9/status", "task/5000000/stat", "/", ""] {
            check(None, path, path, None);
        }
        check(Some(Place::Directory(THREAD)), "/stat", "/stat", None);
    }

    #[test]
    fn a_directory_follows_its_thread_to_another_kernel_thread() {
        check(Some(Place::Directory(THREAD)), "stat", "stat", STAT);
        check(Some(Place::Directory(Task { tid: 5, ..THREAD })), "./stat", "./../78/stat", STAT);
        check(None, "/proc/thread-self/wchan", "/proc/self/task/78/../79/wchan", None);
    }

    #[test]
    fn the_runtimes_threads_and_ended_ones_are_not_there() {
        let ended = Some(Place::Directory(Task { id: FIBER + 1, ..THREAD }));
        for (start, path) in
            [(None, "/proc/self/task/78"), (None, "/proc/77/task/5000001/stat"), (ended, "stat")]
        {
            assert_eq!(walk(&Example, start, path.as_bytes(), true), Err(Error(Errno::NOENT)), "{path}");
        }
    }

    #[test]
    fn a_link_that_is_not_followed_stays() {
        let route = |path: &str| walk(&Example, None, path.as_bytes(), false).unwrap();
        let link = Route { path: b"/proc/thread-self".to_vec(), is_own_link: true, ..Route::default() };
        assert_eq!(route("/proc/thread-self"), link);
        assert_eq!(route("/proc/thread-self/").place, Some(Place::Directory(THREAD)));
        assert!(!route("/tmp/thread-self").is_own_link);
    }
}
