//! Touching memory through the program's pointers, which may be bad.

use core::arch::global_asm;

use super::registers::Registers;

unsafe extern "C" {
    /// Copies, and returns false after a fault. An aligned word is read or written in one access.
    #[link_name = "eastio_user_copy"]
    pub fn copy(to: usize, from: usize, length: usize) -> bool;

    /// Stores `new` if the word is `*old`. Leaves what it was in `*old`; false after a fault.
    #[link_name = "eastio_user_exchange"]
    pub fn compare_exchange(word: usize, old: &mut u32, new: u32) -> bool;
}

/// If a fault came from the functions above, makes them return false.
pub fn recover(registers: &mut Registers) -> bool {
    let fault = address_of!(eastio_user_fault);
    let is_ours = (copy as *const () as usize..fault).contains(&registers.pc);
    if is_ours {
        registers.pc = fault;
    }
    is_ours
}

global_asm!(
    function!("eastio_user_copy"),
    "jmp 3f",
    "2:",
    "mov rax, [rsi]",
    "mov [rdi], rax",
    "add rsi, 8",
    "add rdi, 8",
    "3:",
    "sub rdx, 8",
    "jae 2b",
    "test dl, 4",
    "jz 4f",
    "mov eax, [rsi]",
    "mov [rdi], eax",
    "add rsi, 4",
    "add rdi, 4",
    "4:",
    "and edx, 3",
    "jz 6f",
    "5:",
    "mov al, [rsi + rdx - 1]",
    "mov [rdi + rdx - 1], al",
    "dec edx",
    "jnz 5b",
    "6:",
    "mov eax, 1",
    "ret",
    symbol!("eastio_user_exchange"),
    "mov eax, [rsi]",
    "lock cmpxchg [rdi], edx",
    "mov [rsi], eax",
    "jmp 6b",
    symbol!("eastio_user_fault"),
    "xor eax, eax",
    "ret",
    end_function!("eastio_user_copy"),
);
