//! A live process, read through `/proc`.

use std::fs::{self, File};
use std::io::{self, ErrorKind};

use anyhow::{Context, Result, anyhow, bail, ensure};
use eastio_inspect::image::Image;
use eastio_inspect::layout::Layout;
use eastio_inspect::memory::Memory;
use eastio_inspect::state::{self, Fiber, Worker};
use eastio_inspect::wait::{Call, Owners};
use syscalls::Sysno;

use crate::kernel_thread::KernelThread;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    Running,
    /// Waits for a worker.
    Runnable,
    /// Waits in the kernel, and keeps a kernel thread meanwhile.
    Blocked,
    Parked,
}

impl State {
    pub const ALL: [Self; 4] = [Self::Running, Self::Runnable, Self::Blocked, Self::Parked];

    pub fn name(self) -> &'static str {
        ["running", "runnable", "blocked", "parked"][self as usize]
    }
}

pub struct Module {
    pub image: Image,
    pub path: String,
    /// The addresses of its first mapping, as `/proc` writes them.
    pub mapping: String,
}

pub struct Process {
    pub pid: i32,
    pub name: String,
    pub memory: File,
    pub modules: Vec<Module>,
    pub layout: Layout,
    descriptor: u64,
}

/// A fiber, with what the kernel adds.
#[derive(Clone)]
pub struct Sighting {
    pub fiber: Fiber,
    pub state: State,
    pub cpu_seconds: f64,
    /// How long it has been in this state, if that is known.
    pub seconds: Option<f64>,
}

pub struct Snapshot {
    pub fibers: Vec<Sighting>,
    pub workers: Vec<Worker>,
    pub kernel_threads: usize,
}

impl Snapshot {
    pub fn count(&self, state: State) -> usize {
        self.fibers.iter().filter(|seen| seen.state == state).count()
    }

    pub fn bound(&self) -> impl Iterator<Item = &Sighting> {
        self.fibers.iter().filter(|seen| seen.fiber.is_bound)
    }

    pub fn owners(&self) -> Owners {
        Owners::new(self.fibers.iter().map(|seen| &seen.fiber))
    }
}

fn explain(error: io::Error) -> anyhow::Error {
    match error.kind() {
        ErrorKind::NotFound => anyhow!("there is no such process"),
        ErrorKind::PermissionDenied => {
            anyhow!("not permitted: this takes the right to ptrace it, so try as root")
        }
        _ if error.raw_os_error() == Some(libc::ESRCH) => anyhow!("it has ended, or is part of the kernel"),
        _ => error.into(),
    }
}

impl Process {
    pub fn open(pid: i32) -> Result<Self> {
        Self::attach(pid).with_context(|| format!("process {pid}"))
    }

    fn attach(pid: i32) -> Result<Self> {
        // A main thread that has left by `pthread_exit` has no memory, but the other threads have.
        let tasks = fs::read_dir(format!("/proc/{pid}/task")).map_err(explain)?;
        for task in tasks.flatten().map(|task| task.path()) {
            let maps = fs::read(task.join("maps")).map_err(explain)?;
            if maps.is_empty() {
                continue;
            }
            let memory = File::open(task.join("mem")).map_err(explain)?;
            let modules: Vec<_> =
                String::from_utf8_lossy(&maps).lines().filter_map(|line| module(&memory, line)).collect();
            let descriptor = modules.iter().find_map(|module| Layout::find(&memory, &module.image));
            let descriptor = descriptor.context("it is not running eastio: start it with `eastio run`")?;
            let name = fs::read(format!("/proc/{pid}/comm")).map_err(explain)?;
            let name = String::from_utf8_lossy(&name).trim_end_matches('\n').to_owned();
            return Ok(Self {
                pid,
                name,
                layout: Layout::read(&memory, descriptor)?,
                memory,
                modules,
                descriptor,
            });
        }
        bail!("it has ended, or is part of the kernel")
    }

    pub fn snapshot(&self) -> Result<Snapshot> {
        self.read_snapshot().with_context(|| format!("process {}", self.pid))
    }

    fn read_snapshot(&self) -> Result<Snapshot> {
        let state = state::fibers(&self.memory, &self.layout).zip(state::workers(&self.memory, &self.layout));
        ensure!(self.memory.word(self.descriptor, 0).is_some(), "it has ended");
        let (fibers, workers) = state.context("its eastio state is damaged")?;
        ensure!(
            !fibers.is_empty(),
            "eastio is loaded but not switched on: the program has made no thread, or EASTIO_HOOK is off, \
             or the library gave a reason on the program's standard error"
        );
        let tick = self.tick_length();
        Ok(Snapshot {
            fibers: fibers.into_iter().map(|fiber| self.sight(fiber, tick)).collect(),
            workers,
            kernel_threads: fs::read_dir(format!("/proc/{}/task", self.pid)).map_err(explain)?.count(),
        })
    }

    pub fn tick_length(&self) -> f64 {
        state::tick_length(&self.memory, &self.layout).unwrap_or(0.0)
    }

    pub fn thread_under(&self, fiber: &Fiber) -> Option<KernelThread> {
        fiber.running_on.map(|tid| KernelThread { pid: self.pid, tid })
    }

    pub fn sight(&self, fiber: Fiber, tick_length: f64) -> Sighting {
        let thread = self.thread_under(&fiber);
        let state = match thread {
            _ if fiber.is_parked => State::Parked,
            None => State::Runnable,
            Some(thread) if thread.blocked_at().is_some() => State::Blocked,
            Some(_) => State::Running,
        };
        // SAFETY: every x86-64 processor has `rdtsc`.
        let elapsed =
            unsafe { std::arch::x86_64::_rdtsc() }.saturating_sub(fiber.moved_at) as f64 * tick_length;
        let this_run = match (thread, fiber.carrier_clock) {
            (Some(thread), Some(start)) => thread.cpu_time().unwrap_or(0).saturating_sub(start),
            _ => 0,
        };
        // A call that did not pass the gate began at an unknown time.
        let is_timed = state != State::Blocked || fiber.call(&self.memory).is_some();
        let cpu_seconds = fiber.cpu_used.saturating_add(this_run) as f64 / 1e9;
        Sighting { fiber, state, cpu_seconds, seconds: is_timed.then_some(elapsed) }
    }

    /// The system call that the fiber is in.
    pub fn call(&self, fiber: &Fiber) -> Option<Call> {
        let through_gate = fiber.call(&self.memory).map(|(call, _)| call);
        through_gate.or_else(|| self.thread_under(fiber)?.blocked_at()?.0)
    }

    pub fn why_bound(&self, fiber: &Fiber) -> Option<String> {
        fiber.is_bound.then(|| match fiber.pinned_by {
            Some(Sysno::futex) => "used a robust, inheriting or shared lock".into(),
            Some(call) => format!("called {}", call.name()),
            None if fiber.is_unhooked => "hooking is off for it".into(),
            None if fiber.id == self.pid => "main thread".into(),
            None => "its creator could not share a worker".into(),
        })
    }
}

/// The object that starts at a line of `/proc/PID/maps`.
fn module(memory: &File, line: &str) -> Option<Module> {
    let [range, rights, offset, _, _, path] = line.splitn(6, ' ').collect::<Vec<_>>()[..] else {
        return None;
    };
    let path = path.trim_start();
    // Reading a device's mapping can act on the device, and those are shared.
    let is_start = u64::from_str_radix(offset, 16) == Ok(0) && rights.ends_with('p');
    let start = u64::from_str_radix(range.split_once('-')?.0, 16).ok();
    let start = start.filter(|_| is_start && (path.starts_with('/') || path == "[vdso]"))?;
    Some(Module {
        image: Image::at(memory, start)?,
        path: path.into(),
        mapping: range.trim_start_matches('0').into(),
    })
}
