//! Keeps a fiber's `Ledger`, at no more cost than the program's questions call for.
//!
//! | Once this has happened | A switch |
//! |---|---|
//! | Nothing | Sees that there is no ledger. System time is sampled from outside |
//! | Somebody has read its files under `/proc` | Is counted |
//! | It has asked for `RUSAGE_THREAD` | Reads the kernel thread's counters |

use alloc::boxed::Box;
use core::ptr::null_mut;

use libc::{rusage, timeval};

use super::ledger::{Counter, Ledger, Source};
use super::{Current, Fiber, Suspend};
use crate::sync::{Acquire, AtomicPtr, AtomicU32, Mutex, MutexGuard, Relaxed, Release};
use crate::sys::clock::{self, MICROSECOND, SECOND};
use crate::sys::{Result, Sysno, syscall};

/// A fiber has room for only 32 bits of each. They then hold six days of system time, and two months of age.
const SAMPLE_UNIT: u64 = 1 << 17;
const START_SHIFT: u32 = 22;

pub struct Usage {
    /// Made and freed under the registry's lock.
    ledger: AtomicPtr<Mutex<Ledger>>,
    /// System time that the ledger has not yet been told of.
    sampled: AtomicU32,
    /// The ticks at its first run, or 0.
    started: AtomicU32,
}

impl Usage {
    /// The ledger went when the last fiber ended.
    #[inline]
    pub(super) fn reset(&self) {
        self.sampled.store(0, Relaxed);
        self.started.store(0, Relaxed);
    }

    /// # Safety
    /// Nobody else is using it.
    #[inline]
    pub(super) unsafe fn free_ledger(&self) {
        let ledger = self.ledger.load(Relaxed);
        if !ledger.is_null() {
            self.ledger.store(null_mut(), Relaxed);
            // SAFETY: it came from a box, and by the caller's promise.
            drop(unsafe { Box::from_raw(ledger) });
        }
    }

    #[inline]
    pub fn note_start(&self, ticks: u64) {
        self.started.store((ticks >> START_SHIFT) as u32, Relaxed);
    }

    /// Any thread may call it, even after the fiber has ended.
    pub fn add_system_time(&self, nanoseconds: u64) {
        self.sampled.fetch_add(((nanoseconds + SAMPLE_UNIT / 2) / SAMPLE_UNIT) as u32, Relaxed);
    }

    #[inline(always)]
    pub fn has_ledger(&self) -> bool {
        !self.ledger.load(Relaxed).is_null()
    }

    /// The nanoseconds since its first run.
    fn age(&self) -> u64 {
        let now = (clock::ticks() >> START_SHIFT) as u32;
        match self.started.load(Relaxed) {
            0 => 0,
            started => clock::between(0, u64::from(now.wrapping_sub(started)) << START_SHIFT),
        }
    }
}

impl Fiber {
    /// The caller is its carrier and has seen that it has one, or else holds the registry's lock.
    pub fn ledger(&self) -> MutexGuard<'_, Ledger> {
        if !self.usage.has_ledger() {
            let mut ledger = Ledger::default();
            // Switches went uncounted until now, but there were some.
            if super::registry::is_virtual(self.id()) {
                ledger.add(Counter::Waits, u64::from(self.cpu.used() != 0));
                ledger.add(Counter::Runs, 1);
            }
            self.usage.ledger.store(Box::into_raw(Box::new(Mutex::new(ledger))), Release);
        }
        // SAFETY: it is freed only when the fiber ends, which the caller keeps it from doing.
        let mut ledger = unsafe { &*self.usage.ledger.load(Acquire) }.lock();
        ledger.add_estimate(u64::from(self.usage.sampled.swap(0, Relaxed)) * SAMPLE_UNIT);
        ledger
    }

    /// What the kernel thread `tid`, which is running the fiber or is its own, is to its ledger.
    pub fn source(&self, tid: i32, system_time: u64) -> Source {
        if tid == self.id() { Source::Own } else { Source::Borrowed { system_time } }
    }

    /// The time from the system's boot to the fiber's start, which is the same at every call. As for `ledger`.
    pub fn started_at(&self) -> u64 {
        let estimate =
            || clock::ask_kernel(libc::CLOCK_BOOTTIME).unwrap_or(0).saturating_sub(self.usage.age());
        *self.ledger().started_at.get_or_insert_with(estimate)
    }

    /// Called by the kernel thread `tid` before it runs a fiber that has a ledger.
    #[cold]
    pub fn open_run(&self, tid: i32) {
        let mut ledger = self.ledger();
        ledger.forget_readings();
        ledger.add(Counter::Runs, u64::from(tid != self.id()));
        self.measure_if_exact(&mut ledger, tid);
    }

    /// And after.
    #[cold]
    pub fn close_run(&self, tid: i32, why: Suspend) {
        let mut ledger = self.ledger();
        ledger.add(Counter::Waits, u64::from(why == Suspend::Park));
        ledger.add(Counter::Preemptions, u64::from(why == Suspend::Yield));
        self.measure_if_exact(&mut ledger, tid);
    }

    fn measure_if_exact(&self, ledger: &mut Ledger, tid: i32) {
        if ledger.is_exact
            && let Ok(usage) = of_kernel_thread()
        {
            note_all(ledger, self.source(tid, 0), usage);
        }
    }
}

impl Current {
    /// Whether it has called `rusage`. The caller holds the registry's lock.
    pub fn is_measured(self) -> bool {
        self.ledger().is_exact
    }

    /// Turns the usage of the kernel thread `tid`, which is the caller's, into the fiber's. `estimate` gives the
    /// system time of the present run, before the first call. The caller holds the registry's lock.
    pub fn rusage(self, mut usage: rusage, tid: i32, estimate: impl FnOnce() -> u64) -> rusage {
        let mut ledger = self.ledger();
        let estimate = if core::mem::replace(&mut ledger.is_exact, true) { 0 } else { estimate() };
        note_all(&mut ledger, self.source(tid, estimate), usage);
        for (counter, field) in counts(&mut usage) {
            *field = ledger.get(counter) as libc::c_long;
        }
        let times = ledger.split(self.cpu.read(Some(tid)), estimate);
        (usage.ru_utime, usage.ru_stime) = (to_timeval(times.user), to_timeval(times.system));
        usage
    }
}

fn counts(usage: &mut rusage) -> [(Counter, &mut libc::c_long); 6] {
    [
        (Counter::MinorFaults, &mut usage.ru_minflt),
        (Counter::MajorFaults, &mut usage.ru_majflt),
        (Counter::BlocksIn, &mut usage.ru_inblock),
        (Counter::BlocksOut, &mut usage.ru_oublock),
        (Counter::Waits, &mut usage.ru_nvcsw),
        (Counter::Preemptions, &mut usage.ru_nivcsw),
    ]
}

fn note_all(ledger: &mut Ledger, source: Source, mut usage: rusage) {
    let timeval { tv_sec, tv_usec } = usage.ru_stime;
    ledger.note(source, Counter::SystemTime, tv_sec as u64 * SECOND + tv_usec as u64 * MICROSECOND);
    for (counter, field) in counts(&mut usage) {
        ledger.note(source, counter, *field as u64);
    }
}

fn to_timeval(nanoseconds: u64) -> timeval {
    timeval { tv_sec: (nanoseconds / SECOND) as _, tv_usec: (nanoseconds % SECOND / MICROSECOND) as _ }
}

/// The usage of the calling kernel thread.
pub fn of_kernel_thread() -> Result<rusage> {
    let mut usage = core::mem::MaybeUninit::<rusage>::uninit();
    // SAFETY: the kernel fills the local in whenever it succeeds.
    unsafe {
        syscall!(Sysno::getrusage, libc::RUSAGE_THREAD, usage.as_mut_ptr()).map(|_| usage.assume_init())
    }
}
