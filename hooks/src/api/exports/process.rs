//! Hooking, statistics and the version.

use libc::{c_char, c_int, sockaddr, socklen_t, timeval};
use runtime::fiber::registry;
use runtime::scheduler::Scheduler;
use runtime::scheduler::placement::Reasons;
use runtime::sync::Relaxed;
use runtime::sys::{Errno, Result};

use super::{call, required};
use crate::api::caller::Caller;
use crate::api::fibers::State;
use crate::hooking;

/// For the whole process. The last four are totals since it started.
#[derive(Default)]
#[repr(C)]
pub struct eastio_stats_t {
    pub fibers_ready: u64,
    pub fibers_running: u64,
    pub fibers_parked: u64,
    /// Those of the above that have a kernel thread of their own.
    pub fibers_bound: u64,
    pub workers: u64,
    pub switches: u64,
    pub steals: u64,
    pub parks: u64,
    /// How often a worker was given to another kernel thread.
    pub hand_offs: u64,
}

/// With false, gives the caller a kernel thread of its own, where calls block as they do natively,
/// and unties it. With true, lets it share the workers again. It overrides EASTIO_HOOK's rules.
/// Errors: ENOTSUP for enabling where eastio runs on kernel threads.
#[unsafe(no_mangle)]
pub extern "C" fn eastio_set_hook_enable(enable: bool) -> c_int {
    call(|me| {
        if !me.has_gate() || hooking::is_all_unhooked() {
            return if enable { Err(Errno::OPNOTSUPP) } else { Ok(()) };
        }
        me.enter(|fiber| {
            fiber.set_rule(0);
            hooking::set_hooked(*fiber, enable);
        });
        Ok(())
    })
}

/// Whether the caller is hooked. A hooked thread may still be bound for another reason.
#[unsafe(no_mangle)]
pub extern "C" fn eastio_is_hook_enable() -> bool {
    Caller::prepared(|me| Ok(me.has_gate() && me.enter(|fiber| !fiber.reasons().contains(Reasons::UNHOOKED))))
        .unwrap_or(false)
}

fn checked(result: c_int) -> Result<()> {
    // SAFETY: the calling thread's own errno.
    if result == 0 { Ok(()) } else { Err(Errno::from_raw_os_error(unsafe { *libc::__errno_location() })) }
}

/// connect(2) with a time limit. It sets SO_SNDTIMEO meanwhile. After a timeout, close the socket.
/// Errors: ETIMEDOUT; EINVAL for a limit of 0; those of connect(2), which also set errno.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eastio_connect_timeout(
    fd: c_int,
    address: *const sockaddr,
    length: socklen_t,
    nanoseconds: u64,
) -> c_int {
    if address.is_null() || nanoseconds == 0 {
        return libc::EINVAL;
    }
    let microseconds = nanoseconds.div_ceil(1000) as i64;
    let limit = timeval { tv_sec: microseconds / 1_000_000, tv_usec: microseconds % 1_000_000 };
    let (mut old, mut size) = (limit, size_of::<timeval>() as socklen_t);
    // SAFETY: the options are locals of the size given, and the address is the caller's.
    call(|me| unsafe {
        checked(libc::getsockopt(
            fd,
            libc::SOL_SOCKET,
            libc::SO_SNDTIMEO,
            (&raw mut old).cast(),
            &raw mut size,
        ))?;
        let set = |time: &timeval| {
            checked(libc::setsockopt(
                fd,
                libc::SOL_SOCKET,
                libc::SO_SNDTIMEO,
                std::ptr::from_ref(time).cast(),
                size,
            ))
        };
        set(&limit)?;
        let connected = me.pausing(|| checked(libc::connect(fd, address, length)));
        set(&old)?;
        let blocks = || libc::fcntl(fd, libc::F_GETFL) & libc::O_NONBLOCK == 0;
        match connected {
            Err(Errno::INPROGRESS | Errno::AGAIN) if blocks() => Err(Errno::TIMEDOUT),
            connected => connected,
        }
    })
}

/// Takes time for each fiber. On kernel threads it counts only threads that have used this header.
#[unsafe(no_mangle)]
pub extern "C" fn eastio_stats(result: Option<&mut eastio_stats_t>) -> c_int {
    call(|me| required(result).map(|result| *result = me.enter(|_| gather())))
}

fn gather() -> eastio_stats_t {
    let mut stats = eastio_stats_t::default();
    registry::with_all(|fibers| {
        for fiber in fibers {
            *match State::of(fiber) {
                State::Ready => &mut stats.fibers_ready,
                State::Parked => &mut stats.fibers_parked,
                State::Running | State::Finished => &mut stats.fibers_running,
            } += 1;
            stats.fibers_bound += u64::from(fiber.is_bound());
        }
    });
    for worker in Scheduler::all().flat_map(Scheduler::workers) {
        stats.workers += u64::from(worker.scheduler().is_in_use());
        stats.switches += worker.counters.switches.load(Relaxed);
        stats.steals += worker.counters.steals.load(Relaxed);
        stats.parks += worker.counters.parks.load(Relaxed);
        stats.hand_offs += worker.counters.hand_offs.load(Relaxed);
    }
    stats
}

/// The library's version, as "MAJOR.MINOR.PATCH". The string is static.
#[unsafe(no_mangle)]
pub extern "C" fn eastio_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
