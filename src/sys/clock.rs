//! Clocks, deadlines in nanoseconds, and the rate of the processor's tick counter.

use rustix::time::{ClockId, Timespec, clock_gettime};

use super::{Errno, Result, Sysno, syscall, user};
use crate::arch;
use crate::sync::{AtomicBool, AtomicU64, Relaxed, SeqCst};

pub const MICROSECOND: u64 = 1_000;
pub const MILLISECOND: u64 = 1_000_000;
pub const SECOND: u64 = 1_000_000_000;
/// A worker's alarm adds the rest of the kernel's slack.
const SHORTEST_WAIT: u64 = 30 * MICROSECOND;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    Monotonic,
    Realtime,
}

impl Clock {
    #[inline]
    pub fn now(self) -> u64 {
        let id = match self {
            Self::Monotonic => ClockId::Monotonic,
            Self::Realtime => ClockId::Realtime,
        };
        if AVOIDS_VDSO.load(Relaxed) {
            ask_kernel(id as i32).unwrap_or(0)
        } else {
            from_timespec(clock_gettime(id))
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Deadline {
    pub clock: Clock,
    pub at: u64,
}

impl Deadline {
    #[inline]
    pub fn after(nanoseconds: u64) -> Self {
        let clock = Clock::Monotonic;
        Self { clock, at: clock.now().saturating_add(nanoseconds) }
    }

    /// The kernel lets a timer be 50 µs late, so a loop of very short waits does not spin. Nor must it here.
    #[inline]
    pub fn for_timeout(nanoseconds: u64) -> Self {
        Self::after(nanoseconds.max(SHORTEST_WAIT))
    }

    /// As `for_timeout`, for a time that the program names.
    pub fn for_time(clock: Clock, at: u64) -> Self {
        let now = clock.now();
        Self {
            clock,
            at: if at.saturating_add(SHORTEST_WAIT) > now { at.max(now + SHORTEST_WAIT) } else { at },
        }
    }

    pub fn remaining(self) -> u64 {
        self.at.saturating_sub(self.clock.now())
    }

    pub fn has_passed(self) -> bool {
        self.remaining() == 0
    }
}

pub fn to_timespec(nanoseconds: u64) -> Timespec {
    Timespec { tv_sec: (nanoseconds / SECOND) as i64, tv_nsec: (nanoseconds % SECOND) as i64 }
}

/// Saturates where the kernel does, after 292 years.
pub fn from_timespec(time: Timespec) -> u64 {
    time.tv_sec.saturating_mul(SECOND as i64).saturating_add(time.tv_nsec) as u64
}

/// Reads and checks a `timespec` of the program's, which may be null.
pub fn read_timespec(address: usize) -> Result<Option<u64>> {
    match user::read_optional::<Timespec>(address)? {
        Some(time) if time.tv_sec < 0 || time.tv_nsec as u64 >= SECOND => Err(Errno::INVAL),
        time => Ok(time.map(from_timespec)),
    }
}

/// The CPU time of a kernel thread in this process, or of the process if `tid` is `None`.
pub fn cpu_time(tid: Option<i32>) -> Option<u64> {
    const PRECISE_AND_PER_THREAD: i32 = 6;
    let id = tid.map_or(libc::CLOCK_PROCESS_CPUTIME_ID, |tid| !tid << 3 | PRECISE_AND_PER_THREAD);
    ask_kernel(id)
}

/// Reads any clock with a system call.
#[inline(never)]
pub fn ask_kernel(id: i32) -> Option<u64> {
    let mut time = to_timespec(0);
    // SAFETY: writes to a local.
    unsafe { syscall!(Sysno::clock_gettime, id, &raw mut time) }.ok()?;
    Some(from_timespec(time))
}

pub(crate) const FRACTION_BITS: u32 = 24;
static FIRST_TICKS: AtomicU64 = AtomicU64::new(0);
static FIRST_TIME: AtomicU64 = AtomicU64::new(0);
pub(crate) static NANOSECONDS_PER_TICK: AtomicU64 = AtomicU64::new(0);

/// Some thread has had the tick counter made to fault, as it then does in the vDSO too.
static ARE_TICKS_FORBIDDEN: AtomicBool = AtomicBool::new(false);

static AVOIDS_VDSO: AtomicBool = AtomicBool::new(false);

/// From now on `Clock::now` makes a system call.
pub fn avoid_vdso() {
    AVOIDS_VDSO.store(true, SeqCst);
}

/// A cheap clock, at a rate that `calibrate` finds.
#[inline(always)]
pub fn ticks() -> u64 {
    if ARE_TICKS_FORBIDDEN.load(Relaxed) { ticks_from_time() } else { arch::ticks() }
}

#[cold]
#[inline(never)]
fn ticks_from_time() -> u64 {
    let elapsed = Clock::Monotonic.now().saturating_sub(FIRST_TIME.load(Relaxed));
    let ticks = (u128::from(elapsed) << FRACTION_BITS).checked_div(NANOSECONDS_PER_TICK.load(Relaxed).into());
    FIRST_TICKS.load(Relaxed) + ticks.map_or(elapsed, |ticks| ticks as u64)
}

/// From now on every clock is read with a system call. Called while the caller may still read the counter.
pub fn stop_reading_ticks() {
    if NANOSECONDS_PER_TICK.load(Relaxed) != 0 {
        calibrate();
    }
    avoid_vdso();
    ARE_TICKS_FORBIDDEN.store(true, SeqCst);
}

/// Measures the tick rate since the first call. Each later call makes it more exact.
pub fn calibrate() {
    if ARE_TICKS_FORBIDDEN.load(Relaxed) {
        // If it was never measured, a tick is a nanosecond.
        let _ = NANOSECONDS_PER_TICK.compare_exchange(0, 1 << FRACTION_BITS, Relaxed, Relaxed);
        return;
    }
    let (time, ticks) = (Clock::Monotonic.now(), ticks());
    if FIRST_TICKS.load(Relaxed) == 0 {
        FIRST_TICKS.store(ticks, Relaxed);
        FIRST_TIME.store(time, Relaxed);
    } else if let Some(elapsed @ 1..) = ticks.checked_sub(FIRST_TICKS.load(Relaxed)) {
        let scaled = u128::from(time.saturating_sub(FIRST_TIME.load(Relaxed))) << FRACTION_BITS;
        NANOSECONDS_PER_TICK.store((scaled / u128::from(elapsed)) as u64, Relaxed);
    }
}

/// The nanoseconds between two readings of `ticks`.
#[inline]
pub fn between(earlier: u64, later: u64) -> u64 {
    let ticks = u128::from(later.saturating_sub(earlier));
    ((ticks * u128::from(NANOSECONDS_PER_TICK.load(Relaxed))) >> FRACTION_BITS) as u64
}

#[inline]
pub fn since(earlier: u64) -> u64 {
    between(earlier, ticks())
}
