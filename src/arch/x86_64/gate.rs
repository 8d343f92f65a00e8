//! The one way from the program into the runtime, and the one way back.
//!
//! A stub jumps to the entry with the program's registers as at its `syscall`, except for the two
//! that the instruction destroys: `rcx` is the address after the original instruction, and `r11`
//! is where the stub continues.
//!
//! ```text
//!   | the program's frames |
//!   | its red zone         |  128 bytes
//!   | Frame                |  <- rbx
//!   | the runtime's frames |  <- rsp
//! ```
//!
//! The way out changes nothing until its last two instructions, so a signal that arrives there can
//! send it back to look at the attention word again.

use core::arch::{asm, global_asm};
use core::mem::{MaybeUninit, offset_of};

use super::registers::Registers;
use crate::outcome::Restart;
use crate::sync::{AtomicBool, AtomicI32, AtomicU8, AtomicU32, Relaxed};

pub(super) const RED_ZONE: usize = 128;
pub(super) const SYSCALL_LENGTH: usize = 2;

/// The start of every fiber: the fields that every pass through the gate reads.
#[repr(C)]
pub struct Header {
    /// Set while runtime code runs, when a signal may only be recorded.
    pub in_runtime: AtomicBool,
    /// The child processes that use its thread-local storage.
    pub borrowers: AtomicU8,
    /// Not zero while something must be done before the program continues.
    pub attention: AtomicU32,
    /// The kernel thread that runs the fiber now, or 0.
    pub running_on: AtomicI32,
}

impl Header {
    /// A fiber starts inside the runtime.
    #[inline]
    pub fn reset(&self) {
        self.in_runtime.store(true, Relaxed);
        self.borrowers.store(0, Relaxed);
        self.attention.store(0, Relaxed);
        self.running_on.store(0, Relaxed);
    }
}

/// The program's state at a system call.
#[repr(C)]
pub struct Frame {
    /// `pc` is the address in the original code, `r11` the real continuation, `rcx` the fiber.
    pub registers: Registers,
    /// Not zero if `xmm` was left out, since the site has nothing in those registers.
    has_dead_vectors: usize,
    /// Has room for `xmm` to be aligned, wherever the frame is.
    xmm: MaybeUninit<[u64; 33]>,
}

impl Frame {
    /// A frame that continues with `registers`, which were copied from another frame.
    pub fn new(registers: Registers, fiber: &Header) -> Self {
        let mut frame = Self { registers, has_dead_vectors: 1, xmm: MaybeUninit::uninit() };
        frame.registers.rcx = core::ptr::from_ref(fiber) as usize;
        frame
    }

    pub(super) fn xmm(&self) -> *const [u128; 16] {
        (self.xmm.as_ptr() as usize).next_multiple_of(16) as _
    }

    /// The address in the stub at which the program continues.
    pub fn continuation(&self) -> usize {
        self.registers.r11
    }

    /// Steps back, so that the stub's own `syscall` instruction makes the call.
    pub fn step_back(&mut self) {
        self.registers.pc -= SYSCALL_LENGTH;
        self.registers.r11 -= SYSCALL_LENGTH;
    }

    /// Continues the program from this frame, abandoning the runtime's frames.
    ///
    /// # Safety
    /// The frame is on the running fiber's stack and describes a place where the program can continue.
    pub unsafe fn leave(&mut self) -> ! {
        // SAFETY: by the caller's promise.
        unsafe { asm!("jmp eastio_gate_leave", in("rdi") self, options(noreturn)) }
    }
}

/// What the gate calls. `crate::gate` implements it for `Gate`.
///
/// # Safety
/// Only the gate calls these, with the header of the calling thread's fiber.
#[allow(improper_ctypes_definitions, reason = "the layout of the result is checked below")]
#[allow(clippy::missing_safety_doc, reason = "the trait has it")]
pub trait Handlers {
    /// Serves a call, unless it is interrupted.
    unsafe extern "C" fn dispatch(frame: &mut Frame, fiber: &'static Header) -> Option<Restart>;
    /// Runs after an interruption. If it returns, the call is dispatched again.
    unsafe extern "C" fn interrupted(frame: &mut Frame, fiber: &'static Header, restart: Restart);
    /// Runs on the way out while the attention word is set.
    unsafe extern "C" fn attend(frame: &mut Frame, fiber: &'static Header);
    /// Serves a kernel thread that is no fiber. It may be using a fiber's thread-local storage.
    unsafe extern "C" fn foreign(frame: &mut Frame, lender: Option<&'static Header>);
}

pub enum Gate {}

// The gate tests the result of `dispatch` for zero.
const _: () = assert!(
    // SAFETY: the sizes are checked, and a value with no padding can be read as a byte.
    unsafe { core::mem::transmute::<Option<Restart>, u8>(None) } == 0
);

/// The address that stubs jump to.
pub fn entry() -> usize {
    address_of!(eastio_gate)
}

/// Passes through the gate with a call that does nothing, which delivers what is waiting.
pub fn pass_through() {
    unsafe extern "C" {
        safe fn eastio_gate_visit();
    }
    eastio_gate_visit();
}

/// Sorts out a signal that arrived at the gate's edge, where `in_runtime` is clear. Returns whether
/// the gate will still see the attention word; if not, the registers are the program's.
pub fn catches(registers: &mut Registers, is_fault: bool) -> bool {
    let pc = registers.pc;
    if pc == address_of!(eastio_gate) && is_fault {
        registers.pc = registers.rcx - SYSCALL_LENGTH;
    } else if (address_of!(eastio_gate)..address_of!(eastio_gate_inside)).contains(&pc) {
        return true;
    } else if (address_of!(eastio_gate_exit)..address_of!(eastio_gate_jump)).contains(&pc) {
        registers.pc = address_of!(eastio_gate_exit);
        return true;
    } else if pc == address_of!(eastio_gate_jump) {
        registers.pc = registers.r11;
    }
    false
}

global_asm!(
    function!("eastio_gate"),
    ".cfi_def_cfa rsp, 0",
    ".cfi_register rip, rcx",
    // A stack that is about to overflow does so here, where the fault is still the program's.
    "test [rsp - {size} - 512], eax",
    "lea rsp, [rsp - {size}]",
    ".cfi_def_cfa_offset {size}",
    ".set eastio_slot, 0",
    ".irp r, r8,r9,r10,r11,r12,r13,r14,r15,rdi,rsi,rbp,rbx,rdx,rax",
    "mov [rsp + eastio_slot], \\r",
    ".set eastio_slot, eastio_slot + 8",
    ".endr",
    "mov [rsp + 128], rcx",
    ".cfi_offset rip, 128 - {size}",
    ".cfi_offset rbx, 88 - {size}",
    "lea rax, [rsp + {size}]",
    "mov [rsp + 120], rax",
    "or r11, {stub_size} - 1",
    "movzx eax, byte ptr [r11]",
    "and eax, {dead_vectors}",
    "mov [rsp + {has_dead_vectors}], rax",
    "jnz 7f",
    "lea rax, [rsp + {xmm} + 15]",
    "and rax, -16",
    ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15",
    "movaps [rax + 16 * \\n], xmm\\n",
    ".endr",
    "7:",
    "mov rbx, rsp",
    ".cfi_def_cfa_register rbx",
    "and rsp, -16",
    "mov rdi, rbx",
    "mov rax, [rip + eastio_current@GOTTPOFF]",
    "mov rsi, fs:[rax]",
    "test rsi, rsi",
    "jz 3f",
    "btr rsi, 0",
    "jnc 2f",
    // The thread-local storage is shared with a child process: only the kernel knows who calls.
    "mov eax, {gettid}",
    "syscall",
    "cmp eax, [rsi + {running_on}]",
    "jne 3f",
    "2:",
    "mov [rbx + 112], rsi",
    "mov byte ptr [rsi], 1",
    symbol!("eastio_gate_inside"),
    "call {dispatch}",
    "test al, al",
    "jnz 8f",
    "4:",
    "mov rsp, rbx",
    ".cfi_def_cfa_register rsp",
    symbol!("eastio_gate_exit"),
    "mov rsi, [rsp + 112]",
    "mov byte ptr [rsi], 0",
    "cmp dword ptr [rsi + {attention}], 0",
    "je 5f",
    "mov byte ptr [rsi], 1",
    "jmp 6f",
    "5:",
    "cmp qword ptr [rsp + {has_dead_vectors}], 0",
    "jne 9f",
    "lea rax, [rsp + {xmm} + 15]",
    "and rax, -16",
    ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15",
    "movaps xmm\\n, [rax + 16 * \\n]",
    ".endr",
    "9:",
    "mov r8, [rsp]",
    "mov r9, [rsp + 8]",
    "mov r10, [rsp + 16]",
    "mov r11, [rsp + 24]",
    "mov rdi, [rsp + 64]",
    "mov rsi, [rsp + 72]",
    "mov rbx, [rsp + 88]",
    "mov rdx, [rsp + 96]",
    "mov rax, [rsp + 104]",
    "mov rcx, [rsp + 128]",
    "mov rsp, [rsp + 120]",
    ".cfi_remember_state",
    ".cfi_def_cfa_offset 0",
    ".cfi_register rip, rcx",
    ".cfi_same_value rbx",
    symbol!("eastio_gate_jump"),
    "jmp r11",
    ".cfi_restore_state",
    "6:",
    "mov rbx, rsp",
    ".cfi_def_cfa_register rbx",
    "and rsp, -16",
    "mov rdi, rbx",
    "call {attend}",
    "jmp 4b",
    "8:",
    "movzx edx, al",
    "mov rdi, rbx",
    "mov rsi, [rbx + 112]",
    "call {interrupted}",
    "mov rdi, rbx",
    "mov rsi, [rbx + 112]",
    "jmp eastio_gate_inside",
    "3:",
    "call {foreign}",
    "mov rsp, rbx",
    "jmp 5b",
    symbol!("eastio_gate_leave"),
    "mov rbx, rdi",
    "mov r12, [rbx + 32]",
    "mov r13, [rbx + 40]",
    "mov r14, [rbx + 48]",
    "mov r15, [rbx + 56]",
    "mov rbp, [rbx + 80]",
    "jmp 4b",
    end_function!("eastio_gate"),
    //
    // A stub of our own, called as a function, so it does not matter whether vectors are kept.
    // Stepping back from it lands on a harmless `syscall`.
    function!("eastio_gate_visit"),
    "mov eax, {getpid}",
    "lea rcx, [rip + 2f]",
    "mov r11, rcx",
    "jmp eastio_gate",
    "syscall",
    "2:",
    "ret",
    end_function!("eastio_gate_visit"),
    size = const RED_ZONE + size_of::<Frame>(),
    has_dead_vectors = const offset_of!(Frame, has_dead_vectors),
    xmm = const offset_of!(Frame, xmm),
    attention = const offset_of!(Header, attention),
    running_on = const offset_of!(Header, running_on),
    stub_size = const super::site::STUB_SIZE,
    dead_vectors = const super::site::Traits::DEAD_VECTORS.bits(),
    gettid = const libc::SYS_gettid,
    getpid = const libc::SYS_getpid,
    dispatch = sym <Gate as Handlers>::dispatch,
    interrupted = sym <Gate as Handlers>::interrupted,
    attend = sym <Gate as Handlers>::attend,
    foreign = sym <Gate as Handlers>::foreign,

);
