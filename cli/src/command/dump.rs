//! `eastio dump`. The process keeps running, so each fiber is read again until it has held still.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;

use anyhow::Result;
use eastio_inspect::memory::Pages;
use eastio_inspect::state::Fiber;
use eastio_inspect::unwind::{Frame, Unwinder};
use eastio_inspect::wait::{self, Owners, Wait};
use gimli::X86_64;
use serde_json::{Value, json};

use crate::descriptors::Descriptors;
use crate::process::{Process, Sighting, State};
use crate::symbols::{Place, Symbols};
use crate::text::{counted, duration, printable};

const ATTEMPTS: usize = 8;
const SHOWN_PER_GROUP: usize = 5;
/// How much of a running fiber's stack is copied while it is stopped.
const STACK_COPY: u64 = 64 << 10;

/// What the fibers of a group have in common.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Shape {
    state: State,
    call: Option<&'static str>,
    frames: Vec<Frame>,
}

struct Member {
    seen: Sighting,
    wait: Wait,
}

struct Reader<'a> {
    process: &'a Process,
    unwinder: Unwinder<'a, File>,
    owners: Owners,
    tick_length: f64,
}

impl Reader<'_> {
    fn again(&self, fiber: &Fiber) -> Option<Fiber> {
        fiber.again(&self.process.memory, &self.process.layout)
    }

    fn has_held_still(&self, fiber: &Fiber) -> bool {
        let place = |fiber: &Fiber| (fiber.moved_at, fiber.running_on);
        self.again(fiber).is_some_and(|now| place(&now) == place(fiber))
    }

    /// `None` if the fiber has ended. One that never holds still is given without a stack.
    fn read(&self, fiber: &Fiber) -> Option<(Shape, Member)> {
        let mut sightings =
            (0..ATTEMPTS).map_while(|_| Some(self.process.sight(self.again(fiber)?, self.tick_length)));
        sightings.find_map(|seen| self.try_read(seen)).or_else(|| {
            let seen = self.process.sight(self.again(fiber)?, self.tick_length);
            Some((
                Shape { state: seen.state, call: None, frames: Vec::new() },
                Member { seen, wait: Wait::Other },
            ))
        })
    }

    fn try_read(&self, seen: Sighting) -> Option<(Shape, Member)> {
        let (memory, fiber) = (&self.process.memory, &seen.fiber);
        let thread = self.process.thread_under(fiber);
        let (stack, call, registers) = if let Some(thread) = thread.filter(|_| seen.state == State::Running) {
            let process = self.process;
            thread.while_stopped(|registers| {
                let now =
                    fiber.again(memory, &process.layout).filter(|now| now.running_on == fiber.running_on)?;
                let stack = Pages::new(memory);
                let (call, registers) =
                    now.call(&stack).map_or((None, registers), |(call, at)| (Some(call), at));
                stack.keep(registers.get(X86_64::RSP)?, STACK_COPY);
                Some((stack, call, Some(registers)))
            })??
        } else {
            let stack = Pages::new(memory);
            let (call, registers) = match (fiber.call(&stack), thread) {
                (Some((call, registers)), _) => (Some(call), Some(registers)),
                (None, Some(thread)) => {
                    thread.blocked_at().map(|(call, registers)| (call, Some(registers)))?
                }
                (None, None) => (None, fiber.suspended(&stack)),
            };
            (stack, call, registers)
        };
        let unstarted = || Vec::from_iter(Some(fiber.start_routine).filter(|&address| address != 0));
        let frames = registers.map_or_else(unstarted, |registers| self.unwinder.backtrace(&stack, registers));
        let wait = call.map_or(Wait::Other, |call| call.wait(&stack, &self.owners));
        let shape = Shape { state: seen.state, call: call.map(|call| call.name.name()), frames };
        (seen.state == State::Running || self.has_held_still(fiber)).then_some((shape, Member { seen, wait }))
    }
}

struct Dump<'a> {
    process: &'a Process,
    /// The largest first, each with its longest wait first.
    groups: Vec<(Shape, Vec<Member>)>,
    deadlocks: Vec<Vec<i32>>,
    symbols: Symbols<'a>,
    descriptors: Descriptors,
}

pub fn print(out: &mut impl Write, process: &Process, shows_all: bool, is_json: bool) -> Result<()> {
    let snapshot = process.snapshot()?;
    let unwinder = Unwinder::new(&process.memory, process.modules.iter().map(|module| &module.image));
    let reader = Reader { process, unwinder, owners: snapshot.owners(), tick_length: process.tick_length() };
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (shape, member) in snapshot.fibers.iter().filter_map(|seen| reader.read(&seen.fiber)) {
        groups.entry(shape).or_default().push(member);
    }
    // Waits that were seen at different times make a ring only if none of them has ended since.
    let waiting = groups.values().flatten().filter(|member| member.seen.state >= State::Blocked);
    let blockers = waiting.filter_map(|member| {
        let blocker = member.wait.blocker().filter(|_| reader.has_held_still(&member.seen.fiber))?;
        Some((member.seen.fiber.id, blocker))
    });
    let deadlocks = wait::cycles(blockers.collect());
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|(_, members)| std::cmp::Reverse(members.len()));
    groups.iter_mut().for_each(|(_, members)| members.sort_by_key(|member| member.seen.fiber.moved_at));
    let dump = Dump {
        process,
        groups,
        deadlocks,
        symbols: Symbols::of(process),
        descriptors: Descriptors::of(process.pid),
    };
    if is_json {
        Ok(writeln!(out, "{}", dump.json())?)
    } else {
        dump.write_text(out, if shows_all { usize::MAX } else { SHOWN_PER_GROUP })
    }
}

impl Dump<'_> {
    fn write_text(&self, out: &mut impl Write, most: usize) -> Result<()> {
        let fibers = counted(self.groups.iter().map(|(_, members)| members.len()).sum(), "fiber");
        let (name, groups) = (printable(&self.process.name), counted(self.groups.len(), "group"));
        writeln!(out, "{name} (pid {}): {fibers} in {groups}", self.process.pid)?;
        for ring in &self.deadlocks {
            let ids: Vec<_> = ring.iter().chain(ring.first()).map(i32::to_string).collect();
            writeln!(out, "deadlock: each of these fibers waits for the next: {}", ids.join(" -> "))?;
        }
        for (shape, members) in &self.groups {
            let call = shape.call.map(|call| format!(" in {call}")).unwrap_or_default();
            writeln!(out, "\n{} {}{call}", counted(members.len(), "fiber"), shape.state.name())?;
            for Member { seen: Sighting { fiber, seconds, .. }, wait } in members.iter().take(most) {
                let (name, time) = (printable(&fiber.name), seconds.map_or("-".into(), duration));
                let bound =
                    self.process.why_bound(fiber).map(|why| format!("(bound: {why})")).unwrap_or_default();
                let detail = format!("{} {bound}", self.descriptors.describe(wait));
                writeln!(
                    out,
                    "{}",
                    format!("  {:>9} {name:<15} {time:>6}  {}", fiber.id, detail.trim()).trim_end()
                )?;
            }
            if members.len() > most {
                writeln!(out, "  ... and {} more (--all lists them)", members.len() - most)?;
            }
            for (depth, &frame) in shape.frames.iter().enumerate() {
                let Place { module, function } = self.symbols.place(frame);
                let function = function.map_or("??".into(), |(name, offset)| format!("{name}+{offset:#x}"));
                let module = module.map_or(format!("{frame:#x}"), |(path, offset)| {
                    format!("{}+{offset:#x}", path.rsplit('/').next().unwrap_or_default())
                });
                writeln!(out, "    #{depth:<2} {} ({})", printable(&function), printable(&module))?;
            }
            if shape.frames.is_empty() {
                writeln!(out, "    no backtrace: it kept moving, or a debugger has its kernel thread")?;
            }
        }
        Ok(())
    }

    fn json(&self) -> Value {
        let frame = |&frame: &Frame| {
            let Place { module, function } = self.symbols.place(frame);
            let (module, offset) = module.map(|(path, offset)| (path, format!("{offset:#x}"))).unzip();
            json!({"address": format!("{frame:#x}"), "function": function.map(|(name, _)| name), "module": module, "offset": offset})
        };
        let fiber = |Member { seen, wait }: &Member| {
            json!({
                "id": seen.fiber.id, "name": seen.fiber.name, "seconds": seen.seconds, "cpu_seconds": seen.cpu_seconds,
                "kernel_thread": seen.fiber.running_on, "bound": self.process.why_bound(&seen.fiber), "wait": self.wait_json(wait),
            })
        };
        let groups = self.groups.iter().map(|(shape, members)| {
            json!({
                "state": shape.state.name(), "call": shape.call,
                "backtrace": Value::from_iter(shape.frames.iter().map(frame)), "fibers": Value::from_iter(members.iter().map(fiber)),
            })
        });
        json!({"pid": self.process.pid, "name": self.process.name, "deadlocks": self.deadlocks, "groups": Value::from_iter(groups)})
    }

    fn wait_json(&self, wait: &Wait) -> Value {
        match wait {
            Wait::Descriptors(fds) => {
                let each = fds.iter().map(|&fd| json!({"fd": fd, "target": self.descriptors.target(fd)}));
                json!({"kind": "descriptors", "descriptors": Value::from_iter(each)})
            }
            Wait::Mutex { address, owner } => {
                json!({"kind": "mutex", "address": format!("{address:#x}"), "owner": owner})
            }
            Wait::Futex(address) => json!({"kind": "futex", "address": format!("{address:#x}")}),
            Wait::Join(id) => json!({"kind": "join", "fiber": id}),
            Wait::Timer(seconds) => json!({"kind": "timer", "seconds": seconds}),
            Wait::Other => Value::Null,
        }
    }
}
