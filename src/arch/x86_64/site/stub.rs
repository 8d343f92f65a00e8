//! Writes stubs, and the patches that lead to them.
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

use bitflags::bitflags;
use smallvec::{SmallVec, smallvec};

use super::{BREAKPOINT, JUMP_LENGTH, Patch, Route, SHORT_JUMP_LENGTH, SYSCALL, Site};

pub const STUB_SIZE: usize = 64;
/// How far a stub may be from its site, with room to spare for what the site's code refers to.
pub const REACH: usize = 1 << 30;
pub(super) const GATE_CALL_LENGTH: usize = 19;
pub(super) const MOST_MOVED: usize = STUB_SIZE - GATE_CALL_LENGTH - JUMP_LENGTH - size_of::<Traits>();
/// `hlt`. It raises `SIGSEGV`, which no kernel thread blocks while it runs the program.
const TRAP: u8 = 0xf4;
const SHORT_JUMP: u8 = 0xeb;

pub type Stub = [u8; STUB_SIZE];
type Bytes = SmallVec<Stub>;

bitflags! {
    /// What the runtime needs to know about the function that made a call. It is a stub's last byte.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    #[repr(transparent)]
    pub struct Traits: u8 {
        /// The call is the program's own and not glibc's.
        const RAW = 1;
        /// It is outside glibc, where any register may be live.
        const INLINE = 1 << 1;
        /// It may keep values in AVX registers across the call.
        const WIDE_VECTORS = 1 << 2;
        /// Its callers may.
        const MAYBE_WIDE = 1 << 3;
        /// Neither it nor its callers keep anything in a vector register, so the gate need not save them.
        const DEAD_VECTORS = 1 << 4;
        /// It is in the loader.
        const LOADER = 1 << 5;
        /// It has no stub, and the net caught the call.
        const NETTED = 1 << 6;
    }
}

pub(super) fn relative(from: usize, to: usize) -> Option<[u8; 4]> {
    i32::try_from(to.wrapping_sub(from) as isize).ok().map(i32::to_le_bytes)
}

impl Site {
    /// The stub for address `at`, given the bytes of `moved`. `None` if anything is out of reach.
    pub fn stub(&self, original: &[u8], at: usize, gate: usize) -> Option<Stub> {
        let before = self.address - self.moved.start;
        let mut moved = Bytes::from_slice(original);
        if let Some(offset) = self.displacement.map(usize::from) {
            let shift = if offset > before { GATE_CALL_LENGTH } else { 0 };
            let field: &mut [u8; 4] = moved[offset..].first_chunk_mut()?;
            let target = self.moved.start.wrapping_add_signed(i32::from_le_bytes(*field) as isize);
            *field = relative(at + shift, target)?;
        }
        let mut stub = Bytes::new();
        let emit = |stub: &mut Bytes, opcode: &[u8], target: usize| {
            stub.extend_from_slice(opcode);
            stub.extend(relative(at + stub.len() + 4, target)?);
            Some(())
        };
        stub.extend_from_slice(&moved[..before]);
        emit(&mut stub, &[0x48, 0x8d, 0x0d], self.address + SYSCALL.len())?;
        emit(&mut stub, &[0x4c, 0x8d, 0x1d], at + before + GATE_CALL_LENGTH + SYSCALL.len())?;
        emit(&mut stub, &[0xe9], gate)?;
        stub.extend_from_slice(&moved[before..]);
        emit(&mut stub, &[0xe9], self.moved.end)?;
        let mut stub = padded(&stub);
        stub[STUB_SIZE - 1] = self.traits.bits();
        Some(stub)
    }

    /// What leads to its stub at `at`. `None` if that is out of reach.
    pub fn patches(&self, at: usize) -> Option<SmallVec<[Patch; 3]>> {
        let trap = Patch { address: self.address, bytes: smallvec![TRAP] };
        let short_jump = |from: usize, to: usize| Patch {
            address: from,
            bytes: smallvec![SHORT_JUMP, to.wrapping_sub(from + SHORT_JUMP_LENGTH) as u8],
        };
        Some(match self.route {
            Route::Window => smallvec![jump(self.moved.start, at)?],
            Route::Ahead => smallvec![jump(self.moved.start, at)?, trap],
            Route::Trap => smallvec![trap],
            Route::Hop { to, nop_end } => {
                // A `nop` may be run, so it becomes a jump to its own end.
                let skip = nop_end.map(|end| short_jump(to - SHORT_JUMP_LENGTH, end));
                [jump(to, at)?, short_jump(self.address, to)].into_iter().chain(skip).collect()
            }
        })
    }

    pub(super) fn has_trap(&self) -> bool {
        matches!(self.route, Route::Ahead | Route::Trap)
    }
}

/// `None` if `to` is out of reach.
pub fn jump(from: usize, to: usize) -> Option<Patch> {
    let [a, b, c, d] = relative(from + JUMP_LENGTH, to)?;
    Some(Patch { address: from, bytes: smallvec![0xe9, a, b, c, d] })
}

/// Stands in a stub's place, and jumps to an address at any distance.
pub fn thunk(to: usize) -> Stub {
    padded(&[&[0xff, 0x25, 0, 0, 0, 0][..], &to.to_ne_bytes()].concat())
}

pub(super) fn padded(code: &[u8]) -> Stub {
    let mut stub = [BREAKPOINT; STUB_SIZE];
    stub[..code.len()].copy_from_slice(code);
    stub
}
