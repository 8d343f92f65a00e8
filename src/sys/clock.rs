//! Clocks, deadlines in nanoseconds, and the rate of the processor's tick counter.

use rustix::time::{ClockId, Timespec, clock_gettime};

use super::{Errno, Result, Sysno, syscall, user};
use crate::arch;
use crate::sync::{AtomicU64, Relaxed};

pub const MICROSECOND: u64 = 1_000;
pub const MILLISECOND: u64 = 1_000_000;
pub const SECOND: u64 = 1_000_000_000;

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
        from_timespec(clock_gettime(id))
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
        Some(time) if time.tv_sec < 0 || time.tv_nsec as u64 >= SECOND => Err(Errno::EINVAL),
        time => Ok(time.map(from_timespec)),
    }
}

/// The CPU time of a kernel thread in this process, or of the process if `tid` is `None`.
pub fn cpu_time(tid: Option<i32>) -> Option<u64> {
    const PRECISE_AND_PER_THREAD: i32 = 6;
    let id = tid.map_or(libc::CLOCK_PROCESS_CPUTIME_ID, |tid| !tid << 3 | PRECISE_AND_PER_THREAD);
    let mut time = to_timespec(0);
    // SAFETY: writes to a local.
    unsafe { syscall!(Sysno::clock_gettime, id, &raw mut time) }.ok()?;
    Some(from_timespec(time))
}

pub(crate) const FRACTION_BITS: u32 = 24;
static FIRST_TICKS: AtomicU64 = AtomicU64::new(0);
static FIRST_TIME: AtomicU64 = AtomicU64::new(0);
pub(crate) static NANOSECONDS_PER_TICK: AtomicU64 = AtomicU64::new(0);

/// Measures the tick rate since the first call. Each later call makes it more exact.
pub fn calibrate() {
    let (time, ticks) = (Clock::Monotonic.now(), arch::ticks());
    if FIRST_TICKS.load(Relaxed) == 0 {
        FIRST_TICKS.store(ticks, Relaxed);
        FIRST_TIME.store(time, Relaxed);
    } else if let Some(elapsed @ 1..) = ticks.checked_sub(FIRST_TICKS.load(Relaxed)) {
        let scaled = u128::from(time.saturating_sub(FIRST_TIME.load(Relaxed))) << FRACTION_BITS;
        NANOSECONDS_PER_TICK.store((scaled / u128::from(elapsed)) as u64, Relaxed);
    }
}

/// The nanoseconds between two readings of `arch::ticks`.
#[inline]
pub fn between(earlier: u64, later: u64) -> u64 {
    let ticks = u128::from(later.saturating_sub(earlier));
    ((ticks * u128::from(NANOSECONDS_PER_TICK.load(Relaxed))) >> FRACTION_BITS) as u64
}

#[inline]
pub fn since(ticks: u64) -> u64 {
    between(ticks, arch::ticks())
}
