//! The thread pointer, the word that names the current fiber, and the life of a kernel thread.

use core::arch::{asm, global_asm};

use super::gate::Header;
use crate::outcome::{self, Errno};

/// Marks a current-fiber word that a child process shares.
const SHARED: usize = 1;

global_asm!(
    ".section .tbss.eastio_current, \"awT\", @nobits",
    ".balign 8",
    ".type eastio_current, @tls_object",
    symbol!("eastio_current"),
    ".zero 8",
    ".text",
);

#[inline]
fn word_offset() -> usize {
    let offset;
    // SAFETY: reads a constant that the loader filled in.
    unsafe {
        asm!("mov {}, [rip + eastio_current@GOTTPOFF]", out(reg) offset, options(pure, nomem, nostack));
    }
    offset
}

/// The calling thread's fiber, and whether a child process shares the answer.
#[inline]
pub fn current() -> (*const Header, bool) {
    let word: usize;
    // SAFETY: the word is in the static thread-local block of every glibc thread.
    unsafe { asm!("mov {}, fs:[{}]", out(reg) word, in(reg) word_offset(), options(readonly, nostack)) };
    ((word & !SHARED) as *const Header, word & SHARED != 0)
}

/// Names the fiber of the thread at `thread_pointer`.
///
/// # Safety
/// `thread_pointer` belongs to a glibc thread that is the caller or has not started.
#[inline]
pub unsafe fn set_current(thread_pointer: usize, fiber: *const Header, is_shared: bool) {
    let word = thread_pointer.wrapping_add(word_offset()) as *mut usize;
    // SAFETY: by the caller's promise.
    unsafe { word.write_volatile(fiber as usize | usize::from(is_shared)) }
}

/// The address of the calling thread's glibc descriptor.
pub fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: the ABI puts the thread pointer's own value at offset 0.
    unsafe { asm!("mov {}, fs:[0]", out(reg) pointer, options(readonly, nostack)) };
    pointer
}

/// The same, from the register, which need not point at anything.
pub fn base() -> usize {
    let base;
    // SAFETY: the gate opens only where the kernel allows it.
    unsafe { asm!("rdfsbase {}", out(reg) base, options(nomem, nostack, preserves_flags)) };
    base
}

/// Asks for a thread's stack canary, and the first of its thread-local variables.
#[inline]
pub fn prefetch_locals(thread_pointer: usize) {
    for line in 0..4 {
        super::prefetch(thread_pointer.wrapping_sub(line * super::CACHE_LINE));
    }
}

/// # Safety
/// `can_set_thread_pointer` holds, and the caller uses no thread-local storage.
#[inline]
pub unsafe fn set_thread_pointer(pointer: usize) {
    // SAFETY: by the caller's promise.
    unsafe { asm!("wrfsbase {}", in(reg) pointer, options(nostack, preserves_flags)) }
}

/// Whether the processor and the kernel allow `wrfsbase`. `auxiliary` reads the auxiliary vector.
pub fn can_set_thread_pointer(auxiliary: impl Fn(libc::c_ulong) -> usize) -> bool {
    const HWCAP2_FSGSBASE: usize = 2;
    auxiliary(libc::AT_HWCAP2) & HWCAP2_FSGSBASE != 0
}

pub fn has_shadow_stack() -> bool {
    let mut pointer = 0usize;
    // SAFETY: `rdssp` is a no-op unless shadow stacks are on.
    unsafe { asm!("rdsspq {}", inout(reg) pointer, options(nomem, nostack)) };
    pointer != 0
}

/// Starts a kernel thread at `entry(argument)`. The kernel writes its id to `tid` first.
///
/// # Safety
/// `stack_top` is the aligned top of a stack that nothing else uses, and `tid` can be written.
pub unsafe fn spawn(
    stack_top: usize,
    thread_pointer: usize,
    tid: *mut i32,
    entry: extern "C" fn(usize) -> !,
    argument: usize,
) -> Result<usize, Errno> {
    use libc::*;
    unsafe extern "C" {
        fn eastio_spawn(
            flags: i32,
            stack: usize,
            tid: *mut i32,
            entry: usize,
            tls: usize,
            argument: usize,
        ) -> usize;
    }
    let shared = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SYSVSEM | CLONE_SIGHAND | CLONE_THREAD;
    let flags = shared | CLONE_SETTLS | CLONE_PARENT_SETTID;
    // SAFETY: by the caller's promise.
    outcome::from_register(unsafe {
        eastio_spawn(flags, stack_top, tid, entry as usize, thread_pointer, argument)
    })
}

global_asm!(
    function!("eastio_spawn"),
    "mov r10, rcx",
    "mov eax, {clone}",
    "syscall",
    "test rax, rax",
    "jz 2f",
    "ret",
    "2:",
    ".cfi_undefined rip",
    "xor ebp, ebp",
    "mov rdi, r9",
    "call r10",
    "ud2",
    end_function!("eastio_spawn"),
    clone = const libc::SYS_clone,
);

/// Unmaps memory that may hold the caller's stack, and ends the kernel thread.
///
/// # Safety
/// All signals are blocked, and nothing else uses the memory.
pub unsafe fn unmap_and_exit(address: usize, length: usize, status: usize) -> ! {
    // SAFETY: by the caller's promise; no memory is touched between the two calls.
    unsafe {
        asm!(
            "syscall",
            "mov eax, {exit}",
            "mov rdi, rdx",
            "syscall",
            exit = const libc::SYS_exit,
            in("rax") libc::SYS_munmap,
            in("rdi") address,
            in("rsi") length,
            in("rdx") status,
            options(noreturn, nostack),
        )
    }
}
