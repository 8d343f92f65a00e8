//! A system call that does not start once the attention word is set.
//!
//! A signal between the check and the `syscall` would be missed, and the call might then block for
//! ever. So the signal trampoline moves a thread that it finds there back to the check.

use core::arch::global_asm;

use super::gate::SYSCALL_LENGTH;
use super::registers::Registers;
use crate::outcome::{self, Errno, Error, Interrupted, Outcome, Restart};
use crate::sync::AtomicU32;

/// An interruption comes back in the result register, as the number that the kernel itself uses
/// for it and never lets a program see.
const fn code(restart: Restart) -> usize {
    match restart {
        Restart::IfAsked => 512usize,
        Restart::Always => 513,
        Restart::IfUnhandled => 514,
    }
    .wrapping_neg()
}

/// Makes the call, unless `attention` has one of `bits`.
///
/// # Safety
/// As for the system call itself.
#[inline]
pub unsafe fn syscall(number: usize, arguments: &[usize; 6], attention: &AtomicU32, bits: u32) -> Outcome {
    unsafe extern "C" {
        fn eastio_interruptible(n: usize, args: &[usize; 6], word: &AtomicU32, bits: u32) -> usize;
    }
    // SAFETY: by the caller's promise.
    let result = unsafe { eastio_interruptible(number, arguments, attention, bits) };
    outcome::from_register(result).map_err(|error| {
        let restarts = [Restart::IfAsked, Restart::Always, Restart::IfUnhandled];
        restarts.into_iter().find(|&restart| code(restart) == result).map_or(Error(error), Interrupted)
    })
}

/// Makes the call notice a signal. `restart` is its result if the kernel meant to restart it.
pub fn interrupt(registers: &mut Registers, restart: Restart) {
    let (check, done) = (address_of!(eastio_interruptible_check), address_of!(eastio_interruptible_done));

    if registers.pc == done - SYSCALL_LENGTH && registers.rcx == done {
        (registers.pc, registers.result) = (done, code(restart));
    } else if (check..done).contains(&registers.pc) {
        registers.pc = check;
    } else if registers.pc == done && registers.result == outcome::to_register(Errno::INTR) {
        // The program sees EINTR only if one of its own handlers turns out to run.
        registers.result = code(Restart::IfUnhandled);
    }
}

global_asm!(
    function!("eastio_interruptible"),
    "mov r11, rdx",
    "mov ecx, ecx", // never equal to the return address that `syscall` leaves there
    "mov rax, rdi",
    "mov rdi, [rsi]",
    "mov rdx, [rsi + 16]",
    "mov r10, [rsi + 24]",
    "mov r8, [rsi + 32]",
    "mov r9, [rsi + 40]",
    "mov rsi, [rsi + 8]",
    symbol!("eastio_interruptible_check"),
    "test [r11], ecx",
    "jnz 2f",
    "syscall",
    symbol!("eastio_interruptible_done"),
    "ret",
    "2:",
    "mov rax, {not_started}",
    "ret",
    end_function!("eastio_interruptible"),
    not_started = const code(Restart::Always) as isize,
);
