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
use super::signal_frame::SignalInfo;
use super::site::Traits;
use crate::outcome::Restart;
use crate::sync::{AtomicBool, AtomicI32, AtomicU8, AtomicU32, Relaxed, SeqCst};

pub(super) const RED_ZONE: usize = 128;
pub(super) const SYSCALL_LENGTH: usize = 2;

/// The start of every fiber: the fields that every pass through the gate reads.
#[repr(C)]
pub struct Header {
    /// Set while runtime code runs, when a signal may only be recorded.
    pub in_runtime: AtomicBool,
    /// The child processes that use its thread-local storage.
    pub borrowers: AtomicU8,
    /// The `Traits` of the site whose call it is in.
    traits: AtomicU8,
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
        self.set_traits(Traits::empty());
        self.attention.store(0, Relaxed);
        self.running_on.store(0, Relaxed);
    }

    #[inline(always)]
    pub fn traits(&self) -> Traits {
        Traits::from_bits_retain(self.traits.load(Relaxed))
    }

    #[inline(always)]
    pub fn set_traits(&self, traits: Traits) {
        self.traits.store(traits.bits(), Relaxed);
    }
}

/// The program's state at a system call.
#[repr(C)]
pub struct Frame {
    /// `pc` is the address in the original code, `r11` the real continuation, `rcx` the fiber.
    pub registers: Registers,
    /// The overflow flag, and the low byte of the flags.
    flags: [u8; 2],
    /// With `DEAD_VECTORS`, neither `xmm` nor `flags` is put back.
    pub traits: Traits,
    /// Has room for `xmm` to be aligned, wherever the frame is.
    xmm: MaybeUninit<[u64; 33]>,
}

impl Frame {
    /// A frame that continues with `registers`, which were copied from another frame.
    pub fn new(registers: Registers, fiber: &Header) -> Self {
        let mut frame =
            Self { registers, flags: [0; 2], traits: Traits::DEAD_VECTORS, xmm: MaybeUninit::uninit() };
        frame.registers.rcx = core::ptr::from_ref(fiber) as usize;
        frame
    }

    pub(super) fn xmm(&self) -> *const [u128; 16] {
        (self.xmm.as_ptr() as usize).next_multiple_of(16) as _
    }

    pub(super) fn flags(&self) -> u64 {
        const INTERRUPTS_ENABLED: u64 = 1 << 9;
        u64::from(self.flags[0]) << 11 | INTERRUPTS_ENABLED | u64::from(self.flags[1])
    }

    /// Makes the program continue there, and not in the stub that it came from.
    pub fn continue_at(&mut self, address: usize) {
        self.registers.r11 = address;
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
    /// Whether the caller's thread pointer is a fiber's. Asked only after `distrust_thread_pointers`.
    extern "C" fn has_fibers_locals() -> bool;
}

static DISTRUSTS_THREAD_POINTERS: AtomicBool = AtomicBool::new(false);

pub fn distrusts_thread_pointers() -> bool {
    DISTRUSTS_THREAD_POINTERS.load(SeqCst)
}

/// Called before some kernel thread gets a thread pointer that may not be glibc's, below which the gate must not read.
pub fn distrust_thread_pointers() {
    DISTRUSTS_THREAD_POINTERS.store(true, SeqCst);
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

/// Sends a thread to the gate from just after a call that the kernel has trapped. A 32-bit call, or the
/// return from a signal, cannot be served there: the thread is then set to make it again, and this is false.
pub fn divert(registers: &mut Registers, info: &SignalInfo) -> bool {
    let can_serve = info.call_architecture() == super::abi::AUDIT_ARCHITECTURE
        && registers.result != libc::SYS_rt_sigreturn as usize;
    if can_serve {
        (registers.rcx, registers.r11, registers.pc) =
            (registers.pc, address_of!(eastio_gate_netted), entry());
    } else {
        registers.pc -= SYSCALL_LENGTH;
    }
    can_serve
}

/// Makes an interrupted thread pass through the gate, and then continue with every register as it was.
pub fn interpose_visit(registers: &mut Registers) {
    registers.sp -= RED_ZONE + size_of::<usize>();
    // SAFETY: this is where the kernel would put a signal's frame.
    unsafe { (registers.sp as *mut usize).write_unaligned(registers.pc) };
    registers.pc = address_of!(eastio_gate_interlude);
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

/// Stands where a stub has its `syscall`, so that stepping back makes no call.
macro_rules! two_byte_nop {
    () => {
        ".byte 0x66, 0x90"
    };
}

global_asm!(
    function!("eastio_gate"),
    ".cfi_def_cfa rsp, 0",
    ".cfi_register rip, rcx",
    // A stack that is about to overflow does so here, where the fault is still the program's.
    "mov [rsp - {size} - 512], eax",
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
    "lahf",
    "seto al",
    "mov [rsp + {flags}], ax",
    "or r11, {stub_size} - 1",
    "movzx eax, byte ptr [r11]",
    "mov [rsp + {traits}], al",
    "mov rbx, rsp",
    ".cfi_def_cfa_register rbx",
    "and rsp, -16",
    "test al, {dead_vectors}",
    "jnz 7f",
    "lea rax, [rbx + {xmm} + 15]",
    "and rax, -16",
    ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15",
    "movaps [rax + 16 * \\n], xmm\\n",
    ".endr",
    "cmp byte ptr [rip + {distrusts}], 0",
    "jne 12f",
    "7:",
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
    "test byte ptr [rsp + {traits}], {dead_vectors}",
    "jne 9f",
    "lea rax, [rsp + {xmm} + 15]",
    "and rax, -16",
    ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15",
    "movaps xmm\\n, [rax + 16 * \\n]",
    ".endr",
    "movzx eax, word ptr [rsp + {flags}]",
    "add al, 0x7f",
    "sahf",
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
    "12:",
    "call {has_fibers_locals}",
    "test al, al",
    "jnz 7b",
    "mov rdi, rbx",
    "xor esi, esi",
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
    // A stub of our own, called as a function.
    ".balign {stub_size}",
    function!("eastio_gate_visit"),
    "mov eax, {getpid}",
    "lea rcx, [rip + 2f]",
    "mov r11, rcx",
    "jmp eastio_gate",
    two_byte_nop!(),
    "2:",
    "ret",
    end_function!("eastio_gate_visit"),
    ".org eastio_gate_visit + {stub_size} - 1, 0xcc",
    ".byte {dead_vectors}",
    function!("eastio_gate_interlude"),
    ".cfi_signal_frame",
    ".cfi_def_cfa_offset {red_zone} + 8",
    ".cfi_offset rip, -{red_zone} - 8",
    ".irp step, pushfq, \"push rax\", \"push rcx\", \"push r11\"",
    "\\step",
    ".cfi_adjust_cfa_offset 8",
    ".endr",
    "cld",
    "mov eax, {gettid}",
    "lea rcx, [rip + 2f]",
    "mov r11, rcx",
    "jmp eastio_gate",
    two_byte_nop!(),
    "2:",
    ".irp step, \"pop r11\", \"pop rcx\", \"pop rax\", popfq",
    "\\step",
    ".cfi_adjust_cfa_offset -8",
    ".endr",
    "ret {red_zone}",
    end_function!("eastio_gate_interlude"),
    ".org eastio_gate_interlude + {stub_size} - 1, 0xcc",
    ".byte {inline}",
    // Only the traits of this one are used.
    symbol!("eastio_gate_netted"),
    ".fill {stub_size} - 1, 1, 0xcc",
    ".byte {netted}",
    size = const RED_ZONE + size_of::<Frame>(),
    flags = const offset_of!(Frame, flags),
    traits = const offset_of!(Frame, traits),
    xmm = const offset_of!(Frame, xmm),
    attention = const offset_of!(Header, attention),
    running_on = const offset_of!(Header, running_on),
    stub_size = const super::site::STUB_SIZE,
    dead_vectors = const Traits::DEAD_VECTORS.bits(),
    red_zone = const RED_ZONE,
    inline = const Traits::INLINE.bits(),
    netted = const Traits::RAW.union(Traits::INLINE).union(Traits::NETTED).bits(),
    distrusts = sym DISTRUSTS_THREAD_POINTERS,
    has_fibers_locals = sym <Gate as Handlers>::has_fibers_locals,
    gettid = const libc::SYS_gettid,
    getpid = const libc::SYS_getpid,
    dispatch = sym <Gate as Handlers>::dispatch,
    interrupted = sym <Gate as Handlers>::interrupted,
    attend = sym <Gate as Handlers>::attend,
    foreign = sym <Gate as Handlers>::foreign,

);
