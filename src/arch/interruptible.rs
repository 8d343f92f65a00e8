//! A system call that does not start once the attention word is set.
//!
//! A signal between the check and the `syscall` would be missed, and the call might then block for
//! ever. So the signal trampoline moves a thread that it finds there back to the check.

use core::arch::global_asm;

use super::errno::Errno;

use super::gate::SYSCALL_LENGTH;
use super::registers::Registers;
use crate::sync::AtomicU32;

/// Makes the call, or gives `ERESTARTNOINTR` if `attention` has one of `bits`.
///
/// # Safety
/// As for the system call itself.
#[inline]
pub unsafe fn syscall(
    number: usize,
    arguments: &[usize; 6],
    attention: &AtomicU32,
    bits: u32,
) -> Result<usize, Errno> {
    unsafe extern "C" {
        fn eastio_interruptible(n: usize, args: &[usize; 6], word: &AtomicU32, bits: u32) -> usize;
    }
    // SAFETY: by the caller's promise.
    Errno::from_ret(unsafe { eastio_interruptible(number, arguments, attention, bits) })
}

/// Makes the call notice a signal. `restart` is its result if the kernel meant to restart it.
pub fn interrupt(registers: &mut Registers, restart: Errno) {
    let (check, done) = (address_of!(eastio_interruptible_check), address_of!(eastio_interruptible_done));

    if registers.pc == done - SYSCALL_LENGTH && registers.rcx == done {
        (registers.pc, registers.result) = (done, restart.into_ret());
    } else if (check..done).contains(&registers.pc) {
        registers.pc = check;
    } else if registers.pc == done && registers.result == Errno::EINTR.into_ret() {
        // The program sees EINTR only if one of its own handlers turns out to run.
        registers.result = Errno::ERESTARTNOHAND.into_ret();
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
    "mov rax, -513", // ERESTARTNOINTR
    "ret",
    end_function!("eastio_interruptible"),
);
