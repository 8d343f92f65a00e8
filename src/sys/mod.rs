//! What the runtime needs from the kernel for itself, without libc.

pub mod clock;
pub mod code;
pub mod cpus;
pub mod filter;
pub mod heap;
pub mod held_signals;
pub mod log;
pub mod memory;
pub mod own_fd;
pub mod signals;
pub mod table;
pub(crate) mod user;

pub use raw_syscalls::Sysno;

pub use crate::outcome::Errno;

/// Makes a system call of the runtime's own.
macro_rules! syscall {
    ($($argument:expr),+ $(,)?) => {
        $crate::outcome::from_register(raw_syscalls::raw_syscall!($($argument),+))
    };
}
pub(crate) use syscall;

use rustix::fd::BorrowedFd;
use rustix::net::sockopt;
use rustix::thread::futex;

use crate::sync::AtomicU32;

pub type Result<T> = core::result::Result<T, Errno>;

/// # Safety
/// As for the call itself.
#[inline]
pub unsafe fn perform((call, [a, b, c, d, e, f]): crate::arch::calls::Request) -> Result<usize> {
    // SAFETY: by the caller's promise.
    unsafe { syscall!(call, a, b, c, d, e, f) }
}

/// What `strerror` would say.
pub fn describe(error: Errno) -> &'static str {
    raw_syscalls::Errno::new(error.raw_os_error()).description().unwrap_or("unknown error")
}

/// Names one of the program's descriptors for a single call.
#[inline]
pub(crate) fn borrow(fd: i32) -> Result<BorrowedFd<'static>> {
    // SAFETY: a closed descriptor only gives EBADF, and we never close through a borrowed one.
    (fd >= 0).then(|| unsafe { BorrowedFd::borrow_raw(fd) }).ok_or(Errno::BADF)
}

pub fn gettid() -> i32 {
    rustix::thread::gettid().as_raw_pid()
}

/// Which argument of a call that names a thread is its id. By their first, the priority calls can name a
/// process group or a user instead.
pub fn thread_argument(call: Sysno, first: usize) -> Option<usize> {
    match call {
        Sysno::getpriority | Sysno::setpriority => (first as u32 == libc::PRIO_PROCESS).then_some(1),
        Sysno::ioprio_get | Sysno::ioprio_set => (first as u32 == cpus::IOPRIO_WHO_PROCESS).then_some(1),
        Sysno::perf_event_open | Sysno::tgkill | Sysno::rt_tgsigqueueinfo => Some(1),
        _ => Some(0),
    }
}

pub fn getpid() -> i32 {
    rustix::process::getpid().as_raw_pid()
}

/// Whether the caller is the only kernel thread of the process, as far as can be told.
pub fn has_one_thread() -> bool {
    // Not a constant, since the type of `st_nlink` differs between processors.
    let links_of_one_thread = 3;
    match rustix::fs::stat(c"/proc/self/task") {
        Ok(tasks) => tasks.st_nlink == links_of_one_thread,
        // SAFETY: with one thread this does nothing, and with more it fails.
        Err(_) => (unsafe { syscall!(Sysno::unshare, libc::CLONE_THREAD) }) != Err(Errno::INVAL),
    }
}

/// Blocks the kernel thread while `word` is `value`, for at most `nanoseconds`. May return early.
/// Returns false if the time ran out.
pub fn sleep_on(word: &AtomicU32, value: u32, nanoseconds: Option<u64>) -> bool {
    let timeout = nanoseconds.map(clock::to_timespec);
    futex::wait(word, futex::Flags::PRIVATE, value, timeout.as_ref()) != Err(Errno::TIMEDOUT)
}

pub fn wake_sleeper(word: &AtomicU32) {
    // Fails only if the sleeper has gone and unmapped the word.
    let _ = futex::wake(word, futex::Flags::PRIVATE, 1);
}

pub fn wake_all_sleepers(word: &'static AtomicU32) {
    // With a word that lasts, it cannot fail.
    let _ = futex::wake(word, futex::Flags::PRIVATE, i32::MAX as u32);
}

/// As `sleep_on`, until a deadline. It does not begin, and a signal ends it, once `attention` is not zero.
pub fn sleep_unless_set(
    word: &AtomicU32,
    value: u32,
    deadline: Option<clock::Deadline>,
    attention: &AtomicU32,
) {
    let is_realtime = deadline.is_some_and(|deadline| deadline.clock == clock::Clock::Realtime);
    let operation = libc::FUTEX_WAIT_BITSET
        | libc::FUTEX_PRIVATE_FLAG
        | if is_realtime { libc::FUTEX_CLOCK_REALTIME } else { 0 };
    let time = deadline.map(|deadline| clock::to_timespec(deadline.at));
    let time = time.as_ref().map_or(core::ptr::null(), core::ptr::from_ref);
    let arguments =
        [word.as_ptr() as usize, operation as usize, value as usize, time as usize, 0, u32::MAX as usize];
    // SAFETY: the word and the time outlive the call. The caller finds out why it ended.
    let _ =
        unsafe { crate::arch::interruptible::syscall(Sysno::futex.id() as usize, &arguments, attention, !0) };
}

/// Whether a kernel thread is in `sleep_on` for this word. One that a signal has woken counts until it runs.
pub fn has_sleeper(word: &AtomicU32) -> bool {
    futex::requeue(word, futex::Flags::PRIVATE, 0, 1, word) != Ok(0)
}

/// As `sleep_on` and `wake_sleeper`, for a word that the kernel itself also wakes.
pub mod shared_futex {
    use super::{AtomicU32, Sysno, clock, futex};

    pub fn sleep_on(word: &AtomicU32, value: u32, nanoseconds: Option<u64>) {
        let _ = futex::wait(word, futex::Flags::empty(), value, nanoseconds.map(clock::to_timespec).as_ref());
    }

    pub fn wake_sleeper(word: &AtomicU32) {
        let _ = futex::wake(word, futex::Flags::empty(), 1);
    }

    /// Has the kernel clear and wake the word when the calling kernel thread ends.
    pub fn clear_at_exit(word: Option<&'static AtomicU32>) {
        // SAFETY: the word lasts, and is atomic. The call cannot fail.
        let _ = unsafe {
            syscall!(Sysno::set_tid_address, word.map_or(core::ptr::null_mut(), AtomicU32::as_ptr))
        };
    }
}

/// Blocks the kernel thread until `is_done`, for at most `nanoseconds`. For rare, short waits.
pub fn await_briefly(nanoseconds: u64, mut is_done: impl FnMut() -> bool) {
    let deadline = clock::Deadline::after(nanoseconds);
    while !is_done() && !deadline.has_passed() {
        sleep_on(&AtomicU32::new(0), 0, Some(20_000));
    }
}

/// Sends what `MSG_MORE` has made a TCP socket hold back. One with `TCP_CORK` would be holding it anyway.
pub fn push_segment(fd: i32) -> Result<()> {
    let socket = borrow(fd)?;
    if sockopt::tcp_cork(socket)? { Ok(()) } else { sockopt::set_tcp_cork(socket, false) }
}
