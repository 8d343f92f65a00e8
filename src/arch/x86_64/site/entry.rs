//! Makes room for a jump at the start of a function, and a stub through which it can still be called.

use alloc::vec::Vec;
use core::ops::Range;

use iced_x86::{Code, Decoder, DecoderOptions, FlowControl};

use super::stub::relative;
use super::{JUMP_LENGTH, STUB_SIZE};

pub struct Entry {
    /// The whole instructions that run in the stub.
    pub moved: Range<usize>,
    pub stub: Vec<u8>,
}

/// Plans for `code`, a function at `address`, and a stub at `at`. `None` if there is no room.
pub fn plan_entry(code: &[u8], address: usize, at: usize) -> Option<Entry> {
    let mut decoder = Decoder::with_ip(64, code, address as u64, DecoderOptions::NONE);
    let (mut moved, mut stub) = (address..address, Vec::with_capacity(STUB_SIZE));
    let branch = |stub: &mut Vec<u8>, opcode: &[u8], target: usize| {
        stub.extend(opcode);
        stub.extend(relative(at + stub.len() + 4, target)?);
        Some(())
    };
    while moved.len() < JUMP_LENGTH {
        let instruction = decoder.decode();
        let (start, target) = (moved.end, instruction.near_branch_target() as usize);
        moved.end = instruction.next_ip() as usize;
        match instruction.flow_control() {
            // Indirect calls must still land on it.
            _ if instruction.code() == Code::Endbr64 && start == address => moved.start = moved.end,
            FlowControl::Next => {
                let field = stub.len() + decoder.get_constant_offsets(&instruction).displacement_offset();
                stub.extend(&code[start - address..moved.end - address]);
                if instruction.is_ip_rel_memory_operand() {
                    let displacement =
                        relative(at + stub.len(), instruction.ip_rel_memory_address() as usize)?;
                    stub[field..][..4].copy_from_slice(&displacement);
                }
            }
            FlowControl::ConditionalBranch if instruction.is_jcc_short_or_near() => {
                branch(&mut stub, &[0x0f, 0x7f + instruction.condition_code() as u8], target)?
            }
            FlowControl::UnconditionalBranch if moved.len() >= JUMP_LENGTH => {
                branch(&mut stub, &[0xe9], target)?
            }
            _ => return None,
        }
    }
    branch(&mut stub, &[0xe9], moved.end)?;
    stub.resize(STUB_SIZE, 0xcc);
    let mut instructions = Decoder::with_ip(64, code, address as u64, DecoderOptions::NONE).into_iter();
    let is_entered = instructions.any(|one| moved.contains(&(one.near_branch_target() as usize)));
    (!is_entered).then_some(Entry { moved, stub })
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
