//! Sites: the `syscall` instructions of the loaded objects, and the stubs that stand in for them.

mod entry;
mod function;
mod instruction;
mod likeness;
mod map;
mod planner;
mod stride;
mod stub;

pub use entry::{Entry, plan_entry};
pub use function::Extent;
pub use likeness::resembles_call;
pub use map::{Patched, forget, from_stub, is_trap, publish, to_stub, withdraw};
pub use planner::{Findings, Landmarks, Maker, plan};
pub use stub::{REACH, STUB_SIZE, Traits, jump, thunk};

use core::ops::Range;

use smallvec::SmallVec;

/// The bytes of a `syscall` instruction.
pub const SYSCALL: [u8; 2] = [0x0f, 0x05];
/// What a debugger writes over the start of an instruction.
pub const BREAKPOINT: u8 = 0xcc;
const JUMP_LENGTH: usize = 5;
const SHORT_JUMP_LENGTH: usize = 2;

/// Bytes to write over code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Patch {
    pub address: usize,
    pub bytes: SmallVec<[u8; 8]>,
}

/// One `syscall` instruction and the neighbours that move with it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Site {
    pub address: usize,
    /// The whole instructions that run in the stub, the `syscall` included.
    pub moved: Range<usize>,
    /// The offset in `moved` of a displacement that counts from the instruction pointer.
    displacement: Option<u8>,
    pub route: Route,
    /// The call that the instructions just before it name.
    pub number: Option<u32>,
    pub traits: Traits,
}

/// How the program gets from a site to its stub.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// A jump covers several instructions, of which only the first is ever branched to.
    Window,
    /// A jump replaces one earlier instruction. Whoever enters after that finds a trap in place of the `syscall`.
    Ahead,
    /// A short jump replaces the `syscall`, and leads to a jump in the padding after the function, or inside a `nop`.
    Hop { to: usize, nop_end: Option<usize> },
    /// A trap replaces the `syscall`.
    Trap,
}
