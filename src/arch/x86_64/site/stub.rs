//! Writes stubs, and maps addresses between a stub and the code that it stands for.
//!
//! ```text
//!         the instructions moved from before the call
//!         lea rcx, [the address after the original call]
//!         lea r11, [next]
//!         jmp gate
//!         syscall                 for calls that must run in the caller's frame
//!   next: the instructions moved from after the call
//!         jmp back
//! ```

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::cell::UnsafeCell;
use core::ops::Range;

use bitflags::bitflags;
use once_cell::race::OnceBox;

use super::{JUMP_LENGTH, Jump, SYSCALL, Site};

pub const STUB_SIZE: usize = 64;
const GATE_CALL_LENGTH: usize = 19;
const MOST_STUBS: usize = 1024;

bitflags! {
    /// What the runtime needs to know about the function that made a call. It is a stub's last byte.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Traits: u8 {
        /// It is `syscall(2)`, so the call is the program's own and not glibc's.
        const RAW = 1;
        /// It may keep values in AVX registers across the call.
        const WIDE_VECTORS = 1 << 1;
        /// Neither it nor its callers keep anything in a vector register, so the gate need not save them.
        const DEAD_VECTORS = 1 << 2;
    }
}

/// The stubs are part of the library's image, so they are near glibc and need no mapping.
#[repr(align(4096))]
struct Area(UnsafeCell<[[u8; STUB_SIZE]; MOST_STUBS]>);

// SAFETY: written only while the process has one thread.
unsafe impl Sync for Area {}

static AREA: Area = Area(UnsafeCell::new([[0; STUB_SIZE]; MOST_STUBS]));
/// Sorted by address; the index of a site is the index of its stub.
static SITES: OnceBox<Vec<Site>> = OnceBox::new();

pub fn stub_area() -> Range<usize> {
    let start = AREA.0.get() as usize;
    start..start + size_of::<Area>()
}

pub(super) fn relative(from: usize, to: usize) -> Option<[u8; 4]> {
    i32::try_from(to.wrapping_sub(from) as isize).ok().map(i32::to_le_bytes)
}

impl Site {
    /// The stub for address `at`, given the bytes of `moved`. `None` if anything is out of reach.
    pub fn stub(&self, original: &[u8], at: usize, gate: usize) -> Option<Vec<u8>> {
        let before = self.address - self.moved.start;
        let mut moved = original.to_vec();
        if let Some(offset) = self.displacement.map(usize::from) {
            let shift = if offset > before { GATE_CALL_LENGTH } else { 0 };
            let field: &mut [u8; 4] = moved[offset..].first_chunk_mut()?;
            let target = self.moved.start.wrapping_add_signed(i32::from_le_bytes(*field) as isize);
            *field = relative(at + shift, target)?;
        }
        let mut stub = Vec::with_capacity(STUB_SIZE);
        let emit = |stub: &mut Vec<u8>, opcode: &[u8], target: usize| {
            stub.extend(opcode);
            stub.extend(relative(at + stub.len() + 4, target)?);
            Some(())
        };
        stub.extend(&moved[..before]);
        emit(&mut stub, &[0x48, 0x8d, 0x0d], self.address + SYSCALL.len())?;
        emit(&mut stub, &[0x4c, 0x8d, 0x1d], at + before + GATE_CALL_LENGTH + SYSCALL.len())?;
        emit(&mut stub, &[0xe9], gate)?;
        stub.extend(&moved[before..]);
        emit(&mut stub, &[0xe9], self.moved.end)?;
        stub.resize(STUB_SIZE - 1, 0xcc);
        stub.push(self.traits.bits());
        Some(stub)
    }
}

/// `None` if `to` is out of reach.
pub fn jump(from: usize, to: usize) -> Option<Jump> {
    let [a, b, c, d] = relative(from + JUMP_LENGTH, to)?;
    Some([0xe9, a, b, c, d])
}

/// Records the sites whose stubs fill the area, in order.
pub fn publish(sites: Vec<Site>) {
    SITES.get_or_init(|| Box::new(sites));
}

/// The traits of the site whose stub holds `address`.
#[inline]
pub fn traits(address: usize) -> Traits {
    if !stub_area().contains(&address) {
        return Traits::default();
    }
    // SAFETY: the last byte of a stub, inside the area.
    Traits::from_bits_retain(unsafe { *((address | (STUB_SIZE - 1)) as *const u8) })
}

/// Where the program would be, were it not at `pc` in a stub.
pub fn from_stub(pc: usize) -> usize {
    let offset = pc.wrapping_sub(stub_area().start);
    let Some(site) = SITES.get().and_then(|sites| sites.get(offset / STUB_SIZE)) else {
        return pc;
    };
    let (offset, before) = (offset % STUB_SIZE, site.address - site.moved.start);
    site.moved.start + offset.min(before).max(offset.saturating_sub(GATE_CALL_LENGTH))
}

/// Where the program must continue, if `pc` is in code that has moved to a stub.
pub fn to_stub(pc: usize) -> usize {
    let sites = SITES.get().map_or(&[][..], Vec::as_slice);
    let index = sites.partition_point(|site| site.moved.end <= pc);
    match sites.get(index) {
        Some(site) if site.moved.contains(&pc) => {
            let shift = if pc > site.address { GATE_CALL_LENGTH } else { 0 };
            stub_area().start + index * STUB_SIZE + (pc - site.moved.start) + shift
        }
        _ => pc,
    }
}
