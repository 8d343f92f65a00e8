//! Moving between stacks, where a coroutine's own switch does not reach.

use core::arch::{asm, global_asm};
use core::mem::ManuallyDrop;

#[inline(always)]
pub fn pointer() -> usize {
    let pointer;
    // SAFETY: only reads a register.
    unsafe { asm!("mov {}, rsp", out(reg) pointer, options(nomem, nostack)) };
    pointer
}

/// A stack that was left by `call_on`, and that any kernel thread may continue.
pub struct Left(usize);

/// Calls `run` on the stack below `top`. Returns only when someone continues the `Left`.
///
/// # Safety
/// The memory below `top` is free to be a stack, and `run` does not return.
pub unsafe fn call_on<F: FnOnce(Left)>(top: usize, run: F) {
    unsafe extern "C" {
        fn eastio_call_on(closure: usize, entry: usize, top: usize);
    }
    extern "C" fn entry<F: FnOnce(Left)>(closure: &mut ManuallyDrop<F>, left: usize) -> ! {
        // SAFETY: this is the only use of the closure.
        unsafe { ManuallyDrop::take(closure)(Left(left)) };
        unreachable!("there is no frame to return to")
    }
    let mut closure = ManuallyDrop::new(run);
    // SAFETY: by the caller's promise.
    unsafe { eastio_call_on(&raw mut closure as usize, entry::<F> as *const () as usize, top & !15) }
}

impl Left {
    /// Returns from the `call_on` that left this stack.
    ///
    /// # Safety
    /// The stack is as it was left.
    pub unsafe fn resume(self) -> ! {
        // SAFETY: by the caller's promise.
        unsafe { asm!("mov rsp, {}", "jmp eastio_call_on_return", in(reg) self.0, options(noreturn)) }
    }
}

global_asm!(
    function!("eastio_call_on"),
    ".cfi_undefined rip",
    ".irp r, rbp,rbx,r12,r13,r14,r15",
    "push \\r",
    ".endr",
    "mov rax, rsi",
    "mov rsi, rsp",
    "mov rsp, rdx",
    "call rax",
    symbol!("eastio_call_on_return"),
    ".irp r, r15,r14,r13,r12,rbx,rbp",
    "pop \\r",
    ".endr",
    "ret",
    end_function!("eastio_call_on"),
);
