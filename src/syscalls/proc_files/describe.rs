//! Turns the kernel's text about one of its threads into the text about one of the program's.

use alloc::format;

use rustix::fs::OFlags;

use super::text::{Field, Text};
use super::threads;
use crate::fiber::{Counter, Fiber, registry};
use crate::io::tracking::{Format, Task};
use crate::signal::actions::{self, Action};
use crate::sys::signals::{self, ALWAYS_OPEN, KICK, SignalSet, bit};
use crate::sys::{self, Errno, Result, Sysno, own_fd, syscall};

/// `text` is that of `task.tid`.
pub fn describe(task: Task, text: &mut Text) -> Result<()> {
    text.set(Field::Threads, || threads::count() as u64);
    // The kernel has the trampoline for some signals that the program does not catch.
    text.set(Field::Ignored, || signals_with(|action| action.handler == libc::SIG_IGN));
    text.set(Field::Caught, || signals_with(Action::has_handler));
    let carrier = registry::with(task.id, |fiber| {
        let is_own = fiber.own_tid() == Some(task.tid);
        describe_identity(fiber, task, text);
        describe_signals(fiber, is_own, text);
        // That `stat` has the figures of the whole process.
        if !(task.is_process && text.format == Format::Stat) {
            describe_usage(fiber, is_own.then_some(task.tid), text);
        }
        if !(is_own && fiber.is_bound()) {
            set_state(task, if fiber.is_parked() { b'S' } else { b'R' }, text);
        }
        fiber.running_on().filter(|&tid| tid != task.tid)
    });
    match carrier {
        Some(Some(tid)) if tid == sys::gettid() => text.set(Field::Processor, current_processor),
        Some(Some(tid)) => describe_run(task, tid, text),
        None if registry::is_virtual(task.id) => return Err(Errno::SRCH),
        _ => {}
    }
    Ok(())
}

fn signals_with(test: impl Fn(&Action) -> bool) -> SignalSet {
    signals::members(!0)
        .filter(|&signal| test(&actions::get(signal)))
        .fold(0, |set, signal| set | bit(signal))
}

fn describe_identity(fiber: &Fiber, task: Task, text: &mut Text) {
    fiber.name().with(|name| text.set_name(name.to_bytes()));
    if task.id != task.tid {
        text.set(Field::Id, || task.id as u64);
        text.set(Field::IdInNamespace, || task.id as u64);
        text.set(Field::StartTime, || fiber.started_at());
    }
}

fn describe_signals(fiber: &Fiber, is_own: bool, text: &mut Text) {
    let in_kernel = text.get(Field::Pending).filter(|_| is_own).unwrap_or(0) & !bit(KICK);
    text.set(Field::Pending, || fiber.pending.set() | in_kernel);
    // For the length of a call such as `sigwait`, the kernel opens signals of its own accord.
    let closed = text.get(Field::Blocked).filter(|_| is_own && fiber.is_bound()).unwrap_or(!0);
    text.set(Field::Blocked, || fiber.signal_mask() & (closed | ALWAYS_OPEN));
}

/// `own` is the kernel thread that the text came from, if that is the fiber's own.
fn describe_usage(fiber: &Fiber, own: Option<i32>, text: &mut Text) {
    use Counter::*;
    for counter in [SystemTime, MinorFaults, MajorFaults, Waits, Preemptions, QueueTime, Runs] {
        let Some(value) = text.get(Field::Count(counter)) else { continue };
        let estimate = if counter == SystemTime { fiber.system_time_of_run() } else { 0 };
        let mut ledger = fiber.ledger();
        if let Some(tid) = own {
            ledger.note(fiber.source(tid, estimate), counter, value);
        }
        if counter == SystemTime {
            let times = ledger.split(fiber.cpu.read(fiber.running_on()), estimate);
            text.set(Field::UserTime, || times.user);
            text.set(Field::Count(counter), || times.system);
        } else {
            text.set(Field::Count(counter), || ledger.get(counter));
        }
    }
    text.set(Field::CpuTime, || fiber.cpu.read(fiber.running_on()));
}

fn set_state(task: Task, letter: u8, text: &mut Text) {
    text.set_state(letter);
    if !task.is_process {
        text.set(Field::IsWaiting, || u64::from(letter != b'R'));
    }
}

fn current_processor() -> u64 {
    let mut processor = 0u32;
    // SAFETY: writes to a local. If it is refused, the first processor is as good a guess as any.
    let _ = unsafe { syscall!(Sysno::getcpu, &raw mut processor, 0, 0) };
    processor.into()
}

/// A fiber that is not parked may still be blocked in the kernel, on the carrier `tid`.
fn describe_run(task: Task, tid: i32, text: &mut Text) {
    if text.state().is_some()
        && let Ok(bytes) =
            own_fd::with_file(&format!("/proc/self/task/{tid}/stat"), OFlags::RDONLY, own_fd::read_all)
        && registry::with(task.id, Fiber::running_on) == Some(Some(tid))
        && let carrier = (Text { format: Format::Stat, bytes })
        && let (Some(state), Some(processor)) = (carrier.state(), carrier.get(Field::Processor))
    {
        set_state(task, state, text);
        text.set(Field::Processor, || processor);
    }
}
