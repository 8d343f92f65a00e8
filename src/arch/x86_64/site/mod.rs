//! Sites: the `syscall` instructions of glibc, and the stubs that stand in for them.

mod entry;
mod planner;
mod stub;

pub use entry::{Entry, plan_entry};
pub use planner::{Landmarks, NoRoom, plan};
pub use stub::{STUB_SIZE, Traits, from_stub, jump, publish, stub_area, to_stub, traits};

use core::ops::Range;

/// The bytes of a `syscall` instruction.
pub const SYSCALL: [u8; 2] = [0x0f, 0x05];
/// What a debugger writes over the start of an instruction.
pub const BREAKPOINT: u8 = 0xcc;
const JUMP_LENGTH: usize = 5;

pub type Jump = [u8; JUMP_LENGTH];

/// One `syscall` instruction and the neighbours that move with it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Site {
    pub address: usize,
    /// The whole instructions that run in the stub, the `syscall` included.
    pub moved: Range<usize>,
    /// The offset in `moved` of a displacement that counts from the instruction pointer.
    displacement: Option<u8>,
    pub traits: Traits,
}
