//! Makes room for a jump at the start of a function, and a stub through which it can still be called.

use alloc::vec::Vec;
use core::ops::Range;

use super::function::{Extent, Function};
use super::instruction::Flow;
use super::stub::{Stub, padded, relative};
use super::{JUMP_LENGTH, STUB_SIZE};

pub struct Entry {
    /// The whole instructions that run in the stub.
    pub moved: Range<usize>,
    pub stub: Stub,
}

/// Plans for `code`, a function at `address`, and a stub at `at`. `None` if there is no room.
pub fn plan_entry(code: &[u8], address: usize, at: usize) -> Option<Entry> {
    let extent = Extent { code, address, length: code.len(), has_landing_pads: false };
    let mut function = Function::follow_from_start(extent, |_| false);
    function.follow_the_rest();
    // Indirect calls must still land on it.
    let start = function.instruction(0).filter(|first| first.is_landing()).map_or(0, |first| first.length());
    let (mut end, mut stub) = (start, Vec::with_capacity(STUB_SIZE));
    let branch = |stub: &mut Vec<u8>, opcode: &[u8], target: usize| {
        stub.extend(opcode);
        stub.extend(relative(at + stub.len() + 4, target)?);
        Some(())
    };
    while end - start < JUMP_LENGTH {
        let instruction = function.instruction(end)?;
        let bytes = &code[end..][..instruction.length()];
        end += bytes.len();
        let target = |distance| (address + end).wrapping_add_signed(distance);
        match (instruction.flow(), bytes) {
            (Flow::Next, _) => {
                let field = instruction.displacement_offset(bytes).map(|offset| stub.len() + offset);
                stub.extend(bytes);
                if let Some(displacement) = instruction.displacement() {
                    let displacement = relative(at + stub.len(), target(displacement as isize))?;
                    stub[field?..][..4].copy_from_slice(&displacement);
                }
            }
            (Flow::Branch(distance), [opcode, _] | [_, opcode, _, _, _, _])
                if instruction.is_conditional_jump() =>
            {
                branch(&mut stub, &[0x0f, 0x80 | opcode & 0xf], target(distance))?
            }
            (Flow::Jump(distance), _) if end - start >= JUMP_LENGTH => {
                branch(&mut stub, &[0xe9], target(distance))?
            }
            _ => return None,
        }
    }
    branch(&mut stub, &[0xe9], address + end)?;
    let is_entered = function.has_bad_bytes || function.has_target_in(start..end);
    (!is_entered).then_some(Entry { moved: address + start..address + end, stub: padded(&stub) })
}

#[cfg(test)]
mod tests {
    use super::*;

    const AT: usize = 0x1000;
    const STUB: usize = 0x2000;

    fn stub_of(code: &[u8]) -> Option<(Range<usize>, Vec<u8>)> {
        let Entry { moved, stub } = plan_entry(code, AT, STUB)?;
        Some((moved, stub.into_iter().take_while(|&byte| byte != 0xcc).collect()))
    }

    #[test]
    fn a_short_branch_is_widened_and_endbr64_stays() {
        // endbr64; test edi, edi; js +0x10; push rbx; ret
        let (moved, stub) = stub_of(&[0xf3, 0x0f, 0x1e, 0xfa, 0x85, 0xff, 0x78, 0x10, 0x53, 0xc3]).unwrap();
        assert_eq!(moved, AT + 4..AT + 9);
        assert_eq!(
            stub,
            [0x85, 0xff, 0x0f, 0x88, 0x10, 0xf0, 0xff, 0xff, 0x53, 0xe9, 0xfb, 0xef, 0xff, 0xff]
        );
    }

    #[test]
    fn a_displacement_reaches_what_it_did() {
        // mov rax, [rip + 0x20]; ret
        let (_, stub) = stub_of(&[0x48, 0x8b, 5, 0x20, 0, 0, 0, 0xc3]).unwrap();
        assert_eq!(stub[..7], [0x48, 0x8b, 5, 0x20, 0xf0, 0xff, 0xff]);
    }

    #[test]
    fn refuses_a_short_function_and_a_loop_into_its_start() {
        // xor eax, eax; ret
        assert_eq!(stub_of(&[0x31, 0xc0, 0xc3]), None);
        // push rbx; again: mov eax, 1; jmp again
        assert_eq!(stub_of(&[0x53, 0xb8, 1, 0, 0, 0, 0xeb, 0xf9]), None);
    }
}
