//! Proves which bytes of a function are instructions, by following every path from its start.

use alloc::vec::Vec;

use super::instruction::{Flow, Instruction, Vectors};
use super::stride::Stride;

const LENGTH: u8 = 0xf;
const TARGET: u8 = 1 << 4;

/// A function, as the unwind data describes it.
#[derive(Clone, Copy)]
pub struct Extent<'a> {
    /// The function and some of what follows it.
    pub code: &'a [u8],
    pub address: usize,
    /// How much of `code` the unwind data covers.
    pub length: usize,
    pub has_landing_pads: bool,
}

/// Positions count from the function's start.
pub(super) struct Function<'a> {
    pub extent: Extent<'a>,
    /// For each byte: the length of the instruction that starts there, and whether a branch leads there.
    marks: Vec<u8>,
    pub has_indirect_jump: bool,
    /// Some path meets bytes that are no instruction.
    pub has_bad_bytes: bool,
    /// It jumps to code elsewhere, which may be a part of it that jumps back.
    pub jumps_out: bool,
    pub vectors: Vectors,
    /// The addresses that it calls.
    pub callees: Vec<usize>,
}

impl<'a> Function<'a> {
    /// Stops early once `is_enough`.
    pub fn follow_from_start(extent: Extent<'a>, is_enough: impl Fn(&Self) -> bool) -> Self {
        let mut function = Self {
            extent,
            marks: alloc::vec![0; extent.code.len()],
            has_indirect_jump: false,
            has_bad_bytes: false,
            jumps_out: false,
            vectors: Vectors::None,
            callees: Vec::new(),
        };
        function.follow(0, &is_enough);
        function
    }

    fn follow(&mut self, entry: usize, is_enough: &dyn Fn(&Self) -> bool) {
        let mut entries = smallvec::SmallVec::<[usize; 32]>::from_elem(entry, 1);
        while let Some(entry) = entries.pop().filter(|_| !is_enough(self)) {
            let mut at = entry;
            while self.marks.get(at).is_some_and(|mark| mark & LENGTH == 0) {
                let Some(Stride { length, flow, vectors }) = Stride::of(&self.extent.code[at..]) else {
                    self.has_bad_bytes |= at < self.extent.length;
                    break;
                };
                self.marks[at] |= length as u8;
                self.vectors = self.vectors.max(vectors);
                at += length;
                if flow == Flow::Next && at < self.extent.length {
                    continue;
                }
                if let Flow::Branch(distance) | Flow::Jump(distance) | Flow::Call(Some(distance)) = flow {
                    match at.wrapping_add_signed(distance) {
                        target if target < self.extent.length => {
                            if self.marks[target] == 0 {
                                entries.push(target);
                            }
                            self.marks[target] |= TARGET;
                        }
                        target if matches!(flow, Flow::Call(_)) => {
                            self.callees.push(self.extent.address.wrapping_add(target))
                        }
                        _ => self.jumps_out = true,
                    }
                }
                self.has_indirect_jump |= flow == Flow::IndirectJump;
                // Code may run on past its unwind data, as `clone` does, but not out of a call that never returns.
                let goes_on = match flow {
                    Flow::Next | Flow::Branch(_) => {
                        at < self.extent.length
                            || self.instruction(at - length).is_some_and(|one| !one.is_nop())
                    }
                    Flow::Call(_) => at < self.extent.length,
                    _ => false,
                };
                if !goes_on {
                    break;
                }
            }
        }
    }

    /// Takes whatever no path has reached, other than padding, for code that is entered in some unseen way.
    pub fn follow_the_rest(&mut self) {
        let mut at = 0;
        while at < self.extent.length && !self.has_bad_bytes {
            match (self.length_at(at), self.padding_at(at)) {
                (0, 0) => {
                    self.marks[at] |= TARGET;
                    self.follow(at, &|_| false);
                }
                (0, length) | (length, _) => at += length,
            }
        }
    }

    /// The length of the proven instruction that starts here, or 0.
    #[inline]
    pub fn length_at(&self, at: usize) -> usize {
        self.marks.get(at).map_or(0, |mark| usize::from(mark & LENGTH))
    }

    /// The length of the padding that starts here and that no path reaches, or 0.
    #[inline]
    pub fn padding_at(&self, at: usize) -> usize {
        let rest = self.extent.code.get(at..).filter(|_| self.length_at(at) == 0);
        rest.and_then(Instruction::decode).filter(Instruction::is_padding).map_or(0, |one| one.length())
    }

    pub fn instruction(&self, at: usize) -> Option<Instruction> {
        (self.length_at(at) != 0).then(|| Instruction::decode(&self.extent.code[at..]))?
    }

    /// The instruction that ends at `at`. If a branch skips its prefix, it is the longer form.
    pub fn previous(&self, at: usize) -> Option<usize> {
        (at.saturating_sub(LENGTH.into())..at).find(|&start| start + self.length_at(start) == at)
    }

    /// Whether the byte is a later one of some instruction, and starts none.
    pub fn is_interior(&self, at: usize) -> bool {
        self.length_at(at) == 0 && self.is_overlapped(at)
    }

    /// Whether the byte is a later one of some instruction.
    pub fn is_overlapped(&self, at: usize) -> bool {
        let earlier = self.marks[at.saturating_sub(LENGTH.into())..at].iter().rev();
        earlier.zip(1..).fold(false, |is_found, (mark, distance)| is_found | (mark & LENGTH > distance))
    }

    pub fn has_target_in(&self, range: core::ops::Range<usize>) -> bool {
        self.marks[range].iter().any(|mark| mark & TARGET != 0)
    }
}
