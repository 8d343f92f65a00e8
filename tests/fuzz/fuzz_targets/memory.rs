//! Reads arbitrary bytes as a process: as an ELF object, a descriptor, fibers, workers and stacks.

#![no_main]

use std::collections::HashSet;
use std::fs::{self, File};
use std::sync::LazyLock;

use eastio_inspect::image::Image;
use eastio_inspect::layout::Layout;
use eastio_inspect::memory::Memory;
use eastio_inspect::state;
use eastio_inspect::unwind::{MOST_FRAMES, Registers, Unwinder};
use eastio_inspect::wait::{self, Owners};

const SIZE: usize = 16 << 10;

/// Chance would never make an object with unwind tables, so the input is laid over a real one.
static VDSO: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let line = maps.lines().find(|line| line.ends_with("[vdso]")).unwrap();
    let mut ends = line.split(['-', ' ']).map(|end| u64::from_str_radix(end, 16).unwrap());
    let (start, end) = (ends.next().unwrap(), ends.next().unwrap());
    File::open("/proc/self/mem").unwrap().bytes(start, end - start).unwrap()
});

fn read_runtime(memory: &[u8], layout: &Layout) {
    let _ = (state::workers(memory, layout), state::tick_length(memory, layout));
    let fibers = state::fibers(memory, layout).unwrap_or_default();
    let owners = Owners::new(fibers.iter());
    let blockers = fibers.iter().take(64).filter_map(|fiber| {
        assert_eq!(fiber.again(memory, layout).map(|again| again.name), Some(fiber.name.clone()));
        let _ = fiber.suspended(memory);
        Some((fiber.id, fiber.call(memory)?.0.wait(memory, &owners).blocker()?))
    });
    let mut seen = HashSet::new();
    assert!(wait::cycles(blockers.collect()).concat().into_iter().all(|id| seen.insert(id)));
}

fn read_object(memory: &[u8], stack: &[u8]) {
    let Some(image) = Image::at(memory, 0) else { return };
    let _ = Layout::find(memory, &image).map(|descriptor| Layout::read(memory, descriptor));
    let registers = Registers::from_gate(stack, 0).into_iter().chain(Registers::from_switch(stack, 0));
    let unwinder = Unwinder::new(memory, [&image]);
    registers.for_each(|registers| assert!(unwinder.backtrace(stack, registers).len() <= MOST_FRAMES));
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    // Small words are likely to be valid addresses and offsets.
    let mut small = input.chunks_exact(2).map(|pair| u64::from(pair[0]) | u64::from(pair[1] & 31) << 8);
    let mut narrow: Vec<_> = small.clone().flat_map(u64::to_le_bytes).collect();
    narrow.resize(SIZE, 0);
    let layout = Layout::from_entries(|_| Ok(small.next().unwrap_or(8))).unwrap();
    for memory in [input, &narrow] {
        Layout::read(memory, 0).iter().chain([&layout]).for_each(|layout| read_runtime(memory, layout));
    }
    let mut object = VDSO.clone();
    for change in input.rchunks_exact(3).take(32) {
        object[usize::from(u16::from_le_bytes([change[0], change[1]])) % VDSO.len()] ^= change[2];
    }
    read_object(&object, &narrow);
    read_object(input, input);
});
