//! The fibers and the workers.

use std::collections::HashSet;

use syscalls::Sysno;

use crate::layout::{self, Layout};
use crate::memory::{Memory, Pages};
use crate::unwind::Registers;
use crate::wait::Call;

const MOST_SLOTS: u64 = 1 << 22;
const MOST_WORKERS: usize = 1 << 14;
const LARGEST_FIBER: u64 = 4096;
const SLOTS_PER_READ: u64 = 256;

#[derive(Clone)]
pub struct Fiber {
    pub address: u64,
    pub id: i32,
    pub name: String,
    pub is_parked: bool,
    pub is_bound: bool,
    pub is_unhooked: bool,
    pub pinned_by: Option<Sysno>,
    /// The kernel thread under it.
    pub running_on: Option<i32>,
    /// The ticks at its last switch, or at its last call if it is bound.
    pub moved_at: u64,
    /// The nanoseconds of its finished runs.
    pub cpu_used: u64,
    /// Its kernel thread's CPU clock at the start of a run off the worker.
    pub carrier_clock: Option<u64>,
    pub clear_tid: u64,
    pub start_routine: u64,
    /// The program's registers, while it is in a system call.
    gate_registers: Option<u64>,
    /// `None` until it has first run.
    saved_sp: Option<u64>,
}

impl Fiber {
    /// `None` if the slot is free.
    fn parse(bytes: &[u8], address: u64, layout: &Layout) -> Option<Self> {
        let id = bytes.int(0, layout.fiber_id).filter(|&id| id > 0)?;
        let word = |offset| bytes.word(0, offset);
        let half = |offset| bytes.integer(0, offset, 4);
        let (flags, frame) = (half(layout.fiber_flags)?, word(layout.fiber_frame)?);
        let is_in_call = bytes.integer(0, layout.fiber_in_runtime, 1)? != 0 && frame != 0 && frame % 2 == 0;
        Some(Self {
            address,
            id,
            name: layout::text(&bytes.bytes(layout.fiber_name, 16)?),
            is_parked: half(layout.fiber_park)? >= layout.least_parked,
            is_bound: flags & layout.flag_bound != 0,
            is_unhooked: flags & layout.flag_unhooked != 0,
            pinned_by: half(layout.fiber_pinned_by)?
                .checked_sub(1)
                .and_then(|call| Sysno::new(call as usize)),
            running_on: bytes.int(0, layout.fiber_running_on).filter(|&tid| tid > 0),
            moved_at: word(layout.fiber_switched_at)?.max(word(layout.fiber_called_at)?),
            cpu_used: word(layout.fiber_cpu_used)?,
            carrier_clock: word(layout.fiber_carrier_clock).filter(|&clock| clock != 0),
            clear_tid: word(layout.fiber_clear_tid)?,
            start_routine: word(layout.fiber_start_routine)?,
            gate_registers: is_in_call.then(|| frame.wrapping_add(layout.frame_registers)),
            saved_sp: word(layout.fiber_saved_sp).filter(|_| frame != 0),
        })
    }

    /// The fiber as it is now, unless it has ended.
    pub fn again(&self, memory: &(impl Memory + ?Sized), layout: &Layout) -> Option<Self> {
        let bytes = memory.bytes(self.address, layout.fiber_size.min(LARGEST_FIBER))?;
        Self::parse(&bytes, self.address, layout).filter(|fiber| fiber.id == self.id)
    }

    /// The system call that it is in, and the program's registers at that call.
    pub fn call(&self, memory: &(impl Memory + ?Sized)) -> Option<(Call, Registers)> {
        let registers = Registers::from_gate(memory, self.gate_registers?)?;
        Some((registers.call()?, registers))
    }

    /// Where it will resume, if no kernel thread is under it.
    pub fn suspended(&self, memory: &(impl Memory + ?Sized)) -> Option<Registers> {
        Registers::from_switch(memory, self.saved_sp?)
    }
}

pub fn fibers(memory: &(impl Memory + ?Sized), layout: &Layout) -> Option<Vec<Fiber>> {
    let size = Some(layout.fiber_size).filter(|size| (1..=LARGEST_FIBER).contains(size))?;
    let mut length = Some(layout.first_segment).filter(|length| (1..=MOST_SLOTS).contains(length))?;
    let mut left = memory.word(layout.slots_in_use, 0).filter(|&slots| slots <= MOST_SLOTS)?;
    let (mut fibers, mut segment) = (Vec::new(), 0);
    while left > 0 {
        let (base, used) = (memory.word(layout.fibers, 8 * segment)?, left.min(length));
        for first in (0..used).step_by(SLOTS_PER_READ as usize) {
            let start = base.checked_add(first * size)?;
            let bytes = memory.bytes(start, (used - first).min(SLOTS_PER_READ) * size)?;
            let slots = bytes.chunks(size as usize).zip(0..);
            fibers
                .extend(slots.filter_map(|(slot, index)| {
                    Fiber::parse(slot, start.wrapping_add(index * size), layout)
                }));
        }
        (left, length, segment) = (left - used, 2 * length, segment + 1);
    }
    Some(fibers)
}

/// The names of `Worker::counters`.
pub const COUNTERS: [&str; 8] =
    ["switches", "parks", "steals", "hand_offs", "batches", "batched_calls", "corks_right", "corks_wrong"];

pub struct Worker {
    pub address: u64,
    pub tid: i32,
    pub is_awake: bool,
    pub queued: u64,
    pub counters: [u64; COUNTERS.len()],
}

impl Worker {
    fn read(memory: &impl Memory, address: u64, layout: &Layout) -> Option<Self> {
        let word = |offset| memory.word(address, offset);
        Some(Self {
            address,
            tid: memory.int(address, layout.worker_tid)?,
            is_awake: memory.integer(address, layout.worker_rest, 1)? == 0,
            queued: word(layout.worker_backlog)?,
            counters: [
                word(layout.worker_switches)?,
                word(layout.worker_parks)?,
                word(layout.worker_steals)?,
                word(layout.worker_hand_offs)?,
                word(layout.worker_batches)?,
                word(layout.worker_batched_calls)?,
                word(layout.worker_corks_right)?,
                word(layout.worker_corks_wrong)?,
            ],
        })
    }
}

/// The workers of the schedulers that are in use, oldest first.
pub fn workers(memory: &(impl Memory + ?Sized), layout: &Layout) -> Option<Vec<Worker>> {
    let memory = Pages::new(memory);
    let (mut workers, mut seen) = (Vec::new(), HashSet::new());
    let mut scheduler = memory.word(layout.newest_scheduler, 0)?;
    while scheduler != 0 && seen.len() < MOST_WORKERS && seen.insert(scheduler) {
        if memory.integer(scheduler, layout.scheduler_in_use, 1)? != 0 {
            let slice = scheduler.checked_add(layout.scheduler_workers)?;
            let (first, count) = (memory.word(slice, 0)?, memory.word(slice, 8)?);
            for index in (0..count).rev().take(MOST_WORKERS - workers.len()) {
                let address = first.checked_add(index.checked_mul(layout.worker_size)?)?;
                workers.push(Worker::read(&memory, address, layout)?);
            }
        }
        scheduler = memory.word(scheduler, layout.scheduler_older)?;
    }
    workers.reverse();
    Some(workers)
}

/// The seconds in one tick of the processor's counter.
pub fn tick_length(memory: &(impl Memory + ?Sized), layout: &Layout) -> Option<f64> {
    Some(memory.word(layout.tick_length, 0)? as f64 / (layout.tick_fraction_bits as f64).exp2() / 1e9)
}
