//! Tells code from data where nothing proves which it is. The answer never decides a patch, only
//! whether the kernel is asked to trap calls.

use super::SYSCALL;
use super::instruction::{Flow, Instruction};

/// How far before a call its number may be set, and how many instructions after it are looked at.
const LEAD: usize = 40;
const TAIL: usize = 4;
const MOST_CALLS: u32 = 1024;

fn ordinary(code: &[u8], at: usize) -> Option<Instruction> {
    Instruction::decode(code.get(at..)?).filter(Instruction::is_ordinary)
}

/// Whether the instruction at `start` sets a call's number, and ordinary ones lead from it to `call`.
fn leads_to(code: &[u8], start: usize, call: usize) -> bool {
    const PUSH_BYTE: u8 = 0x6a;
    let Some(first) = ordinary(code, start).filter(Instruction::sets_number) else { return false };
    // The one-byte form is `pop`, which takes a constant that was just pushed.
    let is_plausible = first.number().is_none_or(|number| number < MOST_CALLS)
        && (first.length() > 1 || start.checked_sub(2).is_some_and(|push| code[push] == PUSH_BYTE));
    let next = |&at: &usize| {
        let goes_on = |one: &Instruction| at < call && matches!(one.flow(), Flow::Next | Flow::Branch(_));
        ordinary(code, at).filter(goes_on).map(|one| at + one.length())
    };
    is_plausible && core::iter::successors(Some(start), next).last() == Some(call)
}

/// Whether the two bytes at `call` have a system call's surroundings.
pub fn resembles_call(code: &[u8], call: usize) -> bool {
    let mut at = call + SYSCALL.len();
    for _ in 0..TAIL {
        match ordinary(code, at) {
            Some(one) if matches!(one.flow(), Flow::Next | Flow::Branch(_)) => at += one.length(),
            Some(_) => break,
            None => return false,
        }
    }
    (call.saturating_sub(LEAD)..call).any(|start| leads_to(code, start, call))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resembles(before: &[u8], after: &[u8]) -> bool {
        resembles_call(&[before, &SYSCALL, after].concat(), before.len())
    }

    #[test]
    fn knows_the_usual_ways_to_make_a_call() {
        // mov eax, 202; xor eax, eax; push 3, pop rax; mov rax, rdi, mov rdi, rsi
        let numbers: [&[u8]; 4] =
            [&[0xb8, 202, 0, 0, 0], &[0x31, 0xc0], &[0x6a, 3, 0x58], &[0x48, 0x89, 0xf8, 0x48, 0x89, 0xf7]];
        assert!(numbers.iter().all(|before| resembles(before, &[0xc3])));
    }

    #[test]
    fn passes_over_a_table_and_a_displacement() {
        assert!(!resembles(&[0, 0x0d, 0x0a, 7, 4, 1, 0x0e, 0x0b, 8], &[2, 0x0c, 9, 6, 3, 0, 0, 0]));
        // mov eax, 1; call +0x50f
        assert!(!resembles(&[0xb8, 1, 0, 0, 0, 0xe8], &[0, 0, 0xc3]));
    }
}
