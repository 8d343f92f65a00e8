//! How long an instruction is, and where it leads. That is asked of every instruction, so the common
//! ones are looked up in a table, which is quicker than decoding them.

use super::instruction::{Flow, Instruction, Vectors};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stride {
    pub length: usize,
    pub flow: Flow,
    pub vectors: Vectors,
}

// A table's entry has the size of the immediate in its low bits.
const IMMEDIATE: u8 = 7;
const MODRM: u8 = 1 << 3;
const KIND: u8 = 7 << 4;
const PLAIN: u8 = 1 << 4;
const BRANCH: u8 = 2 << 4;
const JUMP: u8 = 3 << 4;
const CALL: u8 = 4 << 4;
const RETURN: u8 = 5 << 4;
/// What follows is a constant of 4 bytes, or of 8 after `REX.W`.
const CONSTANT: u8 = 6 << 4;

const fn entry(opcode: u8, is_escaped: bool) -> u8 {
    match (is_escaped, opcode) {
        (false, 0..0x40) if opcode & 7 < 4 => PLAIN | MODRM,
        (false, 0..0x40) if opcode & 7 == 4 => PLAIN | 1,
        (false, 0..0x40) if opcode & 7 == 5 => PLAIN | 4,
        (false, 0x50..0x60 | 0x90..0x9a | 0xc9) | (true, 0x05) => PLAIN,
        (false, 0x63 | 0x84..=0x8b | 0x8d | 0xd1 | 0xd3) => PLAIN | MODRM,
        (false, 0x6b | 0x80 | 0x83 | 0xc0 | 0xc1) => PLAIN | MODRM | 1,
        (false, 0x69 | 0x81) => PLAIN | MODRM | 4,
        (false, 0x6a | 0xa8) => PLAIN | 1,
        (false, 0xb8..0xc0) => CONSTANT | 4,
        (false, 0x70..0x80) => BRANCH | 1,
        (true, 0x80..0x90) => BRANCH | 4,
        (false, 0xeb) => JUMP | 1,
        (false, 0xe9) => JUMP | 4,
        (false, 0xe8) => CALL | 4,
        (false, 0xc3) => RETURN,
        (true, 0x1f | 0x40..0x50 | 0x90..0xa0 | 0xaf | 0xb6 | 0xb7 | 0xbe | 0xbf) => PLAIN | MODRM,
        _ => 0,
    }
}

static TABLE: [u8; 512] = {
    let (mut table, mut index) = ([0; 512], 0);
    while index < table.len() {
        table[index] = entry(index as u8, index >= 256);
        index += 1;
    }
    table
};

/// `None` for an instruction that has a prefix other than `REX`, or is not in the table.
#[inline(always)]
fn look_up(code: &[u8; 16]) -> Option<Stride> {
    const REX_W: u8 = 0x48;
    let opcode_at = usize::from(code[0] >> 4 == 4);
    let is_escaped = usize::from(code[opcode_at] == 0x0f);
    let (opcode, after) = (code[opcode_at + is_escaped], opcode_at + is_escaped + 1);
    let (modrm, sib) = (code[after], code[after + 1]);
    let entry = match TABLE[is_escaped << 8 | usize::from(opcode)] {
        // `mov` of a constant shares its opcode with `xbegin`.
        0 if (is_escaped, opcode, modrm & 0x38) == (0, 0xc7, 0) => PLAIN | MODRM | 4,
        entry => entry,
    };
    let (mode, has_sib) = (modrm >> 6, modrm & 7 == 4 && modrm >> 6 != 3);
    let has_no_base = (mode == 0) & (if has_sib { sib } else { modrm } & 7 == 5);
    let operand = 1 + usize::from(has_sib) + [0, 1, 4, 0][usize::from(mode)] + 4 * usize::from(has_no_base);
    let length = after + operand * usize::from(entry & MODRM != 0) + usize::from(entry & IMMEDIATE);
    let stride = |length, flow| Some(Stride { length, flow, vectors: Vectors::None });
    if entry & KIND == PLAIN {
        return stride(length, Flow::Next);
    }
    let long = i32::from_le_bytes([modrm, sib, code[after + 2], code[after + 3]]);
    let distance = if entry & IMMEDIATE == 1 { modrm as i8 as isize } else { long as isize };
    match entry & KIND {
        CONSTANT => stride(length + 4 * usize::from(code[0] & 0xf8 == REX_W), Flow::Next),
        BRANCH => stride(length, Flow::Branch(distance)),
        JUMP => stride(length, Flow::Jump(distance)),
        CALL => stride(length, Flow::Call(Some(distance))),
        RETURN => stride(length, Flow::Return),
        _ => None,
    }
}

#[inline(never)]
fn decode(code: &[u8]) -> Option<Stride> {
    Instruction::decode(code).map(|one| Stride {
        length: one.length(),
        flow: one.flow(),
        vectors: one.vectors(),
    })
}

impl Stride {
    /// `None` if the bytes are no instruction.
    #[inline(always)]
    pub fn of(code: &[u8]) -> Option<Self> {
        code.first_chunk().and_then(look_up).or_else(|| decode(code))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_agrees_with_the_decoder() {
        const LEA: u8 = 0x8d;
        let mut agreed = 0;
        for start in [&[][..], &[0x0f], &[0x41], &[0x48], &[0x4f], &[0x4c, 0x0f]] {
            for [opcode, modrm] in (0..=u16::MAX).map(u16::to_le_bytes) {
                for sib in [0x24, 0xe5] {
                    let code = [start, &[opcode, modrm, sib], &[0x91; 16]].concat();
                    let Some(stride) = look_up(code.first_chunk().unwrap()) else { continue };
                    // Only `lea` has forms that are not valid: those with no address.
                    let is_bad_lea =
                        modrm >> 6 == 3 && opcode == LEA || code[..2].ends_with(&[LEA]) && code[2] >> 6 == 3;
                    assert!(
                        decode(&code) == Some(stride) || (is_bad_lea && decode(&code).is_none()),
                        "{code:x?}"
                    );
                    agreed += 1;
                }
            }
        }
        assert!(agreed > 100_000);
    }
}
