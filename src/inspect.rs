//! Tells the `eastio` command and the gdb script where the runtime's state is. No code runs for them.
//!
//! An ELF note holds the distance to the descriptor, so it is found in a stripped library, in one whose
//! file has been replaced, and in a core file. The descriptor is a list of named numbers.

use core::mem::offset_of;
use core::ptr::without_provenance;

use crate::arch::gate::Frame;
use crate::fiber::{CpuTime, Fiber, offsets, registry};
use crate::scheduler::placement::{Placement, Reasons, State};
use crate::scheduler::{self, Scheduler, Scheduling, Worker, park_state};
use crate::sys::{clock, table};
use crate::thread::Life;

/// Where corosensei keeps a suspended coroutine's stack pointer. The field is private, so a test checks it.
const SAVED_STACK_POINTER: usize = 24;

const PLACEMENT: usize = offset_of!(Fiber, scheduling) + Scheduling::PLACEMENT;

const COUNT: usize = 41;

type Text = [u8; 24];

#[repr(C)]
struct Entry(Text, *const ());

#[repr(C)]
struct Descriptor {
    magic: [u8; 8],
    version: Text,
    count: usize,
    entries: [Entry; COUNT],
}

// SAFETY: it never changes, and nothing in the process follows its pointers.
unsafe impl Sync for Descriptor {}

const fn text(text: &str) -> Text {
    let mut padded = [0; size_of::<Text>()];
    padded.split_at_mut(text.len()).0.copy_from_slice(text.as_bytes());
    padded
}

const fn address<T>(name: &str, of: &'static T) -> Entry {
    Entry(text(name), core::ptr::from_ref(of).cast())
}

const fn number(name: &str, value: usize) -> Entry {
    Entry(text(name), without_provenance(value))
}

static DESCRIPTOR: Descriptor = Descriptor {
    magic: *b"eastio\0\x01",
    version: text(env!("CARGO_PKG_VERSION")),
    count: COUNT,
    entries: [
        address("fibers", &registry::FIBERS),
        address("slots_in_use", &registry::SLOTS_IN_USE),
        address("newest_scheduler", &scheduler::NEWEST),
        address("tick_length", &clock::NANOSECONDS_PER_TICK),
        number("tick_fraction_bits", clock::FRACTION_BITS as usize),
        number("first_segment", table::FIRST_SEGMENT),
        number("fiber_size", size_of::<Fiber>()),
        number("fiber_id", offsets::ID),
        number("fiber_name", offsets::NAME),
        number("fiber_flags", PLACEMENT + State::PLACEMENT),
        number("fiber_park", offset_of!(Fiber, scheduling) + Scheduling::PARK),
        number("fiber_in_runtime", offsets::IN_RUNTIME),
        number("fiber_running_on", offsets::RUNNING_ON),
        number("fiber_frame", offsets::FRAME),
        number("fiber_saved_sp", offsets::COROUTINE + SAVED_STACK_POINTER),
        number("fiber_switched_at", offset_of!(Fiber, cpu) + CpuTime::SWITCHED_AT),
        number("fiber_called_at", offset_of!(Fiber, cpu) + CpuTime::CALLED_AT),
        number("fiber_cpu_used", offset_of!(Fiber, cpu) + CpuTime::USED),
        number("fiber_carrier_clock", offset_of!(Fiber, cpu) + CpuTime::CARRIER_CLOCK),
        number("fiber_clear_tid", offset_of!(Fiber, life) + Life::CLEAR_TID),
        number("fiber_start_routine", offset_of!(Fiber, life) + Life::START_ROUTINE),
        number("fiber_pinned_by", PLACEMENT + State::PINNED_BY),
        // The placement and the reasons are read as one little-endian word.
        number("flag_bound", Placement::Bound as usize),
        number(
            "flag_unhooked",
            (Reasons::UNHOOKED.bits() as usize) << (8 * (State::REASONS - State::PLACEMENT)),
        ),
        number("least_parked", park_state::PARKED as usize),
        number("frame_registers", offset_of!(Frame, registers)),
        number("scheduler_workers", offset_of!(Scheduler, workers)),
        number("scheduler_in_use", offset_of!(Scheduler, is_in_use)),
        number("scheduler_older", offset_of!(Scheduler, older)),
        number("worker_size", size_of::<Worker>()),
        number("worker_rest", offset_of!(Worker, inbox.status)),
        number("worker_backlog", offset_of!(Worker, inbox.backlog)),
        number("worker_tid", offset_of!(Worker, carrier_tid)),
        number("worker_switches", offset_of!(Worker, counters.switches)),
        number("worker_parks", offset_of!(Worker, counters.parks)),
        number("worker_steals", offset_of!(Worker, counters.steals)),
        number("worker_hand_offs", offset_of!(Worker, counters.hand_offs)),
        number("worker_batches", offset_of!(Worker, counters.batches)),
        number("worker_batched_calls", offset_of!(Worker, counters.batched_calls)),
        number("worker_corks_right", offset_of!(Worker, counters.corks_right)),
        number("worker_corks_wrong", offset_of!(Worker, counters.corks_wrong)),
    ],
};

core::arch::global_asm!(
    ".pushsection .note.eastio, \"a\", @note",
    ".balign 4",
    ".long 7, 8, 1",
    ".asciz \"eastio\"",
    ".balign 4",
    ".quad {descriptor} - .",
    ".popsection",
    ".hidden {descriptor}",
    descriptor = sym DESCRIPTOR,
);

#[cfg(test)]
mod tests {
    use corosensei::stack::StackPointer;

    use super::*;
    use crate::arch::state::ThreadState;
    use crate::arch::thread;
    use crate::fiber::Suspend;

    #[test]
    fn the_saved_stack_pointer_is_where_the_descriptor_says() {
        let top = vec![0u128; 4096].leak().as_mut_ptr_range().end as usize;
        // SAFETY: zeros are a fiber.
        let fiber: &'static Fiber = Box::leak(Box::new(unsafe { core::mem::zeroed() }));
        // SAFETY: the stack is leaked for the fiber, which runs once, on this thread's own storage.
        unsafe {
            fiber.attach(thread::thread_pointer());
            fiber.launch(StackPointer::new(top).unwrap(), |fiber| {
                fiber.note_entry(None);
                fiber.suspend(Suspend::Park);
            });
            fiber.resume(&mut ThreadState::read());
        }
        let [saved, in_fiber] = ["fiber_saved_sp", "fiber_frame"].map(|name| {
            let entry = DESCRIPTOR.entries.iter().find(|entry| entry.0 == text(name)).unwrap();
            // SAFETY: the offset is that of a word inside the fiber.
            unsafe { core::ptr::from_ref(fiber).byte_add(entry.1.addr()).cast::<usize>().read() }
        });
        assert!((in_fiber - 1024..in_fiber).contains(&saved), "{saved:#x} is not just below {in_fiber:#x}");
    }
}
