//! What the planner needs to know of one instruction.

use yaxpeax_arch::{Decoder, LengthedInstruction, U8Reader};
use yaxpeax_x86::long_mode::{self, InstDecoder, Opcode, Operand, RegSpec, register_class};

const LONGEST: usize = 15;

/// Where the processor goes after an instruction. A distance counts from the instruction's end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Next,
    Branch(isize),
    Jump(isize),
    IndirectJump,
    /// `None` if it is indirect.
    Call(Option<isize>),
    Return,
    Stop,
}

/// Which vector registers an instruction uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Vectors {
    None,
    Narrow,
    Wide,
}

pub struct Instruction(long_mode::Instruction);

impl Instruction {
    #[inline]
    pub fn decode(code: &[u8]) -> Option<Self> {
        let mut decoded = Self(long_mode::Instruction::invalid());
        decoded.decode_into(code).then_some(decoded)
    }

    #[inline(never)]
    fn decode_into(&mut self, code: &[u8]) -> bool {
        InstDecoder::default().decode_into(&mut self.0, &mut U8Reader::new(code)).is_ok()
    }

    #[inline]
    pub fn length(&self) -> usize {
        self.0.len().to_const() as usize
    }

    fn operands(&self) -> impl Iterator<Item = Operand> {
        (0..self.0.operand_count()).map(|index| self.0.operand(index))
    }

    fn immediate(&self) -> Option<isize> {
        match self.0.operand(self.0.operand_count().checked_sub(1)?) {
            Operand::ImmediateI8 { imm } => Some(imm.into()),
            Operand::ImmediateI32 { imm } => Some(imm as isize),
            Operand::ImmediateI64 { imm } => Some(imm as isize),
            _ => None,
        }
    }

    #[inline]
    pub fn flow(&self) -> Flow {
        use Opcode::*;
        let branch = || self.immediate().map_or(Flow::IndirectJump, Flow::Branch);
        match self.0.opcode() {
            JMP => self.immediate().map_or(Flow::IndirectJump, Flow::Jump),
            JMPF => Flow::IndirectJump,
            CALL => Flow::Call(self.immediate()),
            CALLF => Flow::Call(None),
            RETURN => Flow::Return,
            RETF | IRET | IRETD | IRETQ | UD0 | UD1 | UD2 | HLT | INT => Flow::Stop,
            LOOP | LOOPZ | LOOPNZ | JRCXZ | JECXZ | XBEGIN => branch(),
            opcode if opcode.is_jcc() => branch(),
            _ => Flow::Next,
        }
    }

    pub fn is_syscall(&self) -> bool {
        self.0.opcode() == Opcode::SYSCALL
    }

    pub fn is_nop(&self) -> bool {
        self.0.opcode() == Opcode::NOP
    }

    /// What assemblers and linkers fill gaps with.
    pub fn is_padding(&self) -> bool {
        self.is_nop() || (self.0.opcode() == Opcode::INT && self.length() == 1)
    }

    /// What an indirect branch must land on.
    pub fn is_landing(&self) -> bool {
        self.0.opcode() == Opcode::ENDBR64
    }

    pub fn is_conditional_jump(&self) -> bool {
        self.0.opcode().is_jcc()
    }

    /// Whether a copy does the same elsewhere, once its displacement is adjusted. A debugger's probe may
    /// sit on a `nop`, and the loader may yet relocate a 64-bit constant.
    pub fn is_movable(&self) -> bool {
        const WITH_WIDE_CONSTANT: usize = 10;
        self.flow() == Flow::Next
            && !(self.is_syscall() || self.is_nop() || self.is_landing() || self.0.prefixes.address_size())
            && (self.0.opcode() != Opcode::MOV || self.length() != WITH_WIDE_CONSTANT || self.has_memory())
    }

    fn has_memory(&self) -> bool {
        self.operands().any(|operand| operand.is_memory())
    }

    /// The displacement of an operand that counts from the instruction pointer.
    pub fn displacement(&self) -> Option<i32> {
        self.operands().find_map(|operand| match operand {
            Operand::Disp { base, disp } | Operand::DispMasked { base, disp, .. }
                if base == RegSpec::rip() =>
            {
                Some(disp)
            }
            Operand::MemDeref { base } | Operand::MemDerefMasked { base, .. } if base == RegSpec::rip() => {
                Some(0)
            }
            _ => None,
        })
    }

    /// Where that is in `code`, the instruction's bytes. An immediate may follow it, so each place is tried.
    pub fn displacement_offset(&self, code: &[u8]) -> Option<usize> {
        let displacement = self.displacement()?;
        let mut places = [4, 5, 6, 8].into_iter().filter_map(|back| self.length().checked_sub(back));
        places.find(|&offset| {
            let mut changed = [0; LONGEST];
            changed[..self.length()].copy_from_slice(&code[..self.length()]);
            changed[offset] ^= 1;
            Self::decode(&changed).is_some_and(|other| other.displacement() == Some(displacement ^ 1))
        })
    }

    /// Whether it writes the whole register that holds a system call's number.
    pub fn sets_number(&self) -> bool {
        use Opcode::*;
        let is_number = |operand| {
            [RegSpec::eax(), RegSpec::rax()].map(|reg| Operand::Register { reg }).contains(&operand)
        };
        let mut operands = self.operands();
        operands.next().is_some_and(is_number)
            && match self.0.opcode() {
                XOR => operands.all(is_number),
                opcode => matches!(opcode, MOV | MOVSXD | MOVZX | LEA | POP),
            }
    }

    /// The constant that it makes the number.
    pub fn number(&self) -> Option<u32> {
        let is_constant = self.0.opcode() == Opcode::MOV && self.sets_number();
        self.immediate().filter(|_| is_constant).map(|number| number as u32)
    }

    pub fn vectors(&self) -> Vectors {
        let is_vector =
            |operand| matches!(operand, Operand::Register { reg } if reg.class() == register_class::X);
        if self.0.prefixes.vex().is_some() || self.0.prefixes.evex().is_some() {
            Vectors::Wide
        } else if self.operands().any(is_vector) {
            Vectors::Narrow
        } else {
            Vectors::None
        }
    }

    /// Whether it is one of the few that code round a system call is made of. Data mostly decodes as others.
    pub fn is_ordinary(&self) -> bool {
        use Opcode::*;
        let is_on_bytes = || {
            self.operands()
                .any(|operand| operand.width() == Some(1) && matches!(operand, Operand::Register { .. }))
        };
        match self.0.opcode() {
            ADD | SUB | AND | OR | XOR | CMP => !is_on_bytes(),
            MOV | MOVZX | MOVSX | MOVSXD | LEA | NEG | TEST | PUSH | POP | INC | DEC | SHL | SHR | SAR
            | CDQE => true,
            MOVAPS | MOVUPS | MOVDQA | MOVDQU | XORPS | PXOR | NOP | LEAVE | PUSHF | SYSCALL => true,
            JMP | CALL | RETURN | HLT | UD2 => true,
            opcode => opcode.is_jcc() || opcode.is_cmovcc() || opcode.is_setcc(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_a_displacement_before_an_immediate_of_any_size() {
        // lea rdi, [rip + 5]; mov byte, word and dword [rip + 5], 5
        let forms: [(&[u8], usize); 4] = [
            (&[0x48, 0x8d, 0x3d, 5, 0, 0, 0], 3),
            (&[0xc6, 5, 5, 0, 0, 0, 5], 2),
            (&[0x66, 0xc7, 5, 5, 0, 0, 0, 5, 0], 3),
            (&[0xc7, 5, 5, 0, 0, 0, 5, 0, 0, 0], 2),
        ];
        for (code, offset) in forms {
            let instruction = Instruction::decode(code).unwrap();
            assert!(instruction.is_movable());
            assert_eq!(instruction.displacement_offset(code), Some(offset), "{code:x?}");
        }
    }
}
