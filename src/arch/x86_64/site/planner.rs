//! Finds the sites of one function, and room for a jump at each.

use alloc::vec::Vec;

use iced_x86::{Code, Decoder, DecoderOptions, EncodingKind, FlowControl, Instruction, Mnemonic, Register};

use super::{JUMP_LENGTH, Site, Traits};

/// No five bytes can be taken round the `syscall` at this address.
#[derive(Debug, PartialEq, Eq)]
pub struct NoRoom(pub usize);

/// glibc's signal return. Unwinders know it by these bytes, and its unwind data starts a byte early.
const SIGNAL_RETURN: [u8; 9] = [0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05];

/// The addresses of functions that say something about a site.
#[derive(Clone, Copy, Default)]
pub struct Landmarks {
    /// `syscall(2)`.
    pub raw_call: usize,
    /// A function in a source file of its own. The compiler must assume that a call to it destroys
    /// every vector register, so no caller of a function that may call it keeps anything in one.
    pub fatal_error: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Syscall,
    /// Sets the call's number to a constant.
    Number(u32),
    Movable,
    /// Movable, with a displacement from the instruction pointer.
    Relative,
    Return,
    Fixed,
}

struct Decoded {
    start: usize,
    /// Takes in the padding after a `ret`, which `length` does not.
    end: usize,
    length: usize,
    kind: Kind,
}

fn classify(instruction: &Instruction) -> Kind {
    match instruction.code() {
        Code::Syscall => Kind::Syscall,
        Code::Retnq => Kind::Return,
        Code::Mov_r32_imm32 if instruction.op0_register() == Register::EAX => {
            Kind::Number(instruction.immediate32())
        }
        // An indirect jump may land on `endbr64`, and a debugger's probe on a `nop`.
        Code::Endbr64 | Code::Nopd => Kind::Fixed,
        _ if instruction.flow_control() != FlowControl::Next => Kind::Fixed,
        _ if instruction.is_ip_rel_memory_operand() => Kind::Relative,
        _ => Kind::Movable,
    }
}

/// Plans the sites in `code`, a function at `address` with the padding after it. `is_needed` is
/// asked about each site whose call is known.
pub fn plan(
    code: &[u8],
    address: usize,
    Landmarks { raw_call, fatal_error }: Landmarks,
    is_needed: impl Fn(u32) -> bool,
) -> Result<Vec<Site>, NoRoom> {
    if code.get(1..).is_some_and(|rest| rest.starts_with(&SIGNAL_RETURN)) {
        return Ok(Vec::new());
    }
    let mut decoder = Decoder::with_ip(64, code, address as u64, DecoderOptions::NONE);
    let mut instruction = Instruction::default();
    let mut decoded = Vec::with_capacity(code.len() / 3);
    let mut targets = Vec::new();
    let mut traits = if address == raw_call { Traits::RAW } else { Traits::empty() };
    let mut padding_from = None;
    let (mut calls_fatal_error, mut uses_vectors) = (false, false);
    while decoder.can_decode() {
        decoder.decode_out(&mut instruction);
        let (start, end) = (instruction.ip() as usize, instruction.next_ip() as usize);
        if instruction.near_branch_target() != 0 {
            targets.push(instruction.near_branch_target() as usize);
        }
        if instruction.encoding() != EncodingKind::Legacy {
            traits |= Traits::WIDE_VECTORS;
        }
        calls_fatal_error |=
            instruction.is_call_near() && Some(instruction.near_branch_target() as usize) == fatal_error;
        uses_vectors = uses_vectors
            || (0..instruction.op_count())
                .any(|operand| instruction.op_register(operand).is_vector_register());
        match decoded.last_mut() {
            // The padding after a `ret` is never run, so it counts as part of it.
            Some(Decoded { end: last, .. })
                if padding_from == Some(start) && instruction.mnemonic() == Mnemonic::Nop =>
            {
                *last = end;
                padding_from = Some(end);
            }
            _ => {
                let kind = classify(&instruction);
                padding_from = (kind == Kind::Return).then_some(end);
                decoded.push(Decoded { start, end, length: instruction.len(), kind });
            }
        }
    }

    traits.set(
        Traits::DEAD_VECTORS,
        calls_fatal_error && !uses_vectors && !traits.contains(Traits::WIDE_VECTORS),
    );
    let mut sites: Vec<Site> = Vec::new();
    for (index, call) in decoded.iter().enumerate().filter(|(_, one)| one.kind == Kind::Syscall) {
        let number = index.checked_sub(1).map(|before| decoded[before].kind);
        if matches!(number, Some(Kind::Number(number)) if !targets.contains(&call.start) && !is_needed(number))
        {
            continue;
        }
        let free_from = sites.last().map_or(address, |site| site.moved.end);
        let moved = make_room(&decoded, index, free_from, &targets).ok_or(NoRoom(call.start))?;
        let start = moved[0].start;
        let displacement = moved.iter().find(|one| one.kind == Kind::Relative).map(|one| {
            let mut decoder = Decoder::new(64, &code[one.start - address..], DecoderOptions::NONE);
            let instruction = decoder.decode();
            (one.start - start + decoder.get_constant_offsets(&instruction).displacement_offset()) as u8
        });
        let last = &moved[moved.len() - 1];
        let end = if last.kind == Kind::Return {
            (last.start + last.length).max(start + JUMP_LENGTH)
        } else {
            last.end
        };
        sites.push(Site { address: call.start, moved: start..end, displacement, traits });
    }
    Ok(sites)
}

/// Picks neighbours of `decoded[call]` until a jump fits: those before it if it can, else those after.
/// A relative instruction is longer than a jump, so at most one is picked.
fn make_room<'a>(
    decoded: &'a [Decoded],
    call: usize,
    free_from: usize,
    targets: &[usize],
) -> Option<&'a [Decoded]> {
    let is_movable = |one: &Decoded| matches!(one.kind, Kind::Number(_) | Kind::Movable | Kind::Relative);
    let is_target = |one: &Decoded| targets.iter().any(|target| (one.start..one.end).contains(target));
    // glibc skips a `lock` prefix by jumping into its instruction.
    let is_split = |one: &Decoded| targets.iter().any(|target| (one.start + 1..one.end).contains(target));
    if is_split(&decoded[call]) {
        return None;
    }
    let (mut first, mut last) = (call, call);
    let has_room = |first: usize, last: usize| decoded[last].end - decoded[first].start >= JUMP_LENGTH;
    while !has_room(first, last)
        && !is_target(&decoded[first])
        && first > 0
        && is_movable(&decoded[first - 1])
        && !is_split(&decoded[first - 1])
        && decoded[first - 1].start >= free_from
    {
        first -= 1;
    }
    while !has_room(first, last) {
        let next = decoded.get(last + 1).filter(|next| !is_target(next))?;
        if decoded[last].kind == Kind::Return || !(is_movable(next) || next.kind == Kind::Return) {
            return None;
        }
        last += 1;
    }
    Some(&decoded[first..=last])
}

#[cfg(test)]
mod tests {
    use super::*;

    const AT: usize = 0x1000;

    fn moved(code: &[u8]) -> Result<Vec<(usize, usize)>, NoRoom> {
        let sites = plan(code, AT, Landmarks::default(), |number| number != 39)?;
        Ok(sites.iter().map(|site| (site.moved.start - AT, site.moved.end - AT)).collect())
    }

    #[test]
    fn takes_the_instruction_before() {
        // mov eax, 1; syscall; ret
        assert_eq!(moved(&[0xb8, 1, 0, 0, 0, 0x0f, 5, 0xc3]), Ok(vec![(0, 7)]));
    }

    #[test]
    fn leaves_a_call_that_is_not_needed() {
        assert_eq!(moved(&[0xb8, 39, 0, 0, 0, 0x0f, 5, 0xc3]), Ok(vec![]));
    }

    #[test]
    fn takes_the_instruction_after_when_a_branch_lands_on_the_call() {
        // mov eax, 39; again: syscall; cmp rax, -4; je again
        let code = [0xb8, 39, 0, 0, 0, 0x0f, 5, 0x48, 0x83, 0xf8, 0xfc, 0x74, 0xf8];
        assert_eq!(moved(&code), Ok(vec![(5, 11)]));
    }

    #[test]
    fn takes_the_padding_after_a_return() {
        // syscall; ret; nop dword ptr [rax]
        assert_eq!(moved(&[0x0f, 5, 0xc3, 0x0f, 0x1f, 0]), Ok(vec![(0, 5)]));
    }

    #[test]
    fn takes_all_of_a_return_with_a_prefix() {
        // xor eax, eax; syscall; rep ret
        assert_eq!(moved(&[0x31, 0xc0, 0x0f, 5, 0xf3, 0xc3]), Ok(vec![(0, 6)]));
    }

    #[test]
    fn leaves_an_instruction_whose_prefix_a_branch_skips() {
        // je +1; lock inc dword ptr [rdi]; syscall; mov rdi, rax
        assert_eq!(moved(&[0x74, 1, 0xf0, 0xff, 7, 0x0f, 5, 0x48, 0x89, 0xc7]), Ok(vec![(5, 10)]));
    }

    #[test]
    fn vectors_are_dead_only_in_a_function_that_calls_the_fatal_error_and_uses_none() {
        // mov eax, 1; syscall; call next
        let code = [0xb8, 1, 0, 0, 0, 0x0f, 5, 0xe8, 0, 0, 0, 0];
        let are_dead = |code: &[u8], fatal_error| {
            plan(code, AT, Landmarks { raw_call: 0, fatal_error: Some(fatal_error) }, |_| true).unwrap()[0]
                .traits
                .contains(Traits::DEAD_VECTORS)
        };
        assert!(are_dead(&code, AT + 12));
        assert!(!are_dead(&code, AT + 99));
        // movups [rdi], xmm0
        assert!(!are_dead(&[&code[..], &[0x0f, 0x11, 0x07]].concat(), AT + 12));
    }

    #[test]
    fn refuses_a_call_between_branches() {
        // again: syscall; jmp again
        assert_eq!(moved(&[0x0f, 5, 0xeb, 0xfc]), Err(NoRoom(AT)));
    }

    #[test]
    fn ignores_the_same_bytes_inside_another_instruction() {
        assert_eq!(moved(&[0xb9, 0x0f, 5, 0, 0, 0xc3]), Ok(vec![]));
    }

    #[test]
    fn finds_a_displacement_from_the_instruction_pointer() {
        // lea rdi, [rip + 16]; syscall
        let sites =
            plan(&[0x48, 0x8d, 0x3d, 16, 0, 0, 0, 0x0f, 5], AT, Landmarks::default(), |_| true).unwrap();
        assert_eq!(sites[0].displacement, Some(3));
    }
}
