//! Signal frames in the kernel's format, built on a fiber's stack.
//!
//! ```text
//!   | the interrupted code's frames and red zone |
//!   | xsave image                                |  aligned to 64
//!   | SignalFrame                                |  <- rsp at the handler's entry
//! ```

use core::arch::{asm, global_asm};

use super::gate::{Frame, Header, RED_ZONE};
use super::registers::Registers;
use super::state::ThreadState;
use super::{float, stack};

/// `siginfo_t`.
#[derive(Clone, Copy)]
#[repr(C, align(8))]
pub struct SignalInfo {
    pub signal: i32,
    errno: i32,
    pub code: i32,
    padding: i32,
    fields: [u32; 28],
}

impl SignalInfo {
    pub fn new(signal: i32, code: i32, sender_pid: u32, sender_uid: u32) -> Self {
        let mut fields = [0; 28];
        (fields[0], fields[1]) = (sender_pid, sender_uid);
        Self { signal, errno: 0, code, padding: 0, fields }
    }

    /// For a system call that the kernel has trapped.
    pub(super) fn call_architecture(&self) -> u32 {
        self.fields[3]
    }

    /// The process and the user, for a signal that a process sent.
    pub fn sender(&self) -> (u32, u32) {
        (self.fields[0], self.fields[1])
    }
}

/// `stack_t`. All zeros is no stack.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct AltStack {
    pub base: usize,
    pub flags: i32,
    pub size: usize,
}

/// The kernel's `ucontext`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Context {
    flags: u64,
    link: usize,
    pub alt_stack: AltStack,
    pub registers: Registers,
    eflags: u64,
    segments: u64,
    fault: [u64; 4],
    image: usize,
    reserved: [u64; 8],
    pub mask: u64,
}

#[repr(C)]
struct SignalFrame {
    return_address: usize,
    context: Context,
    info: SignalInfo,
}

/// What the kernel keeps in the unused end of the legacy part of an `xsave` image.
#[repr(C)]
struct ImageDescription {
    magic: u32,
    size_with_trailer: u32,
    components: u64,
    size: u32,
}

/// The stack that `enter_handler` and the gate use below a signal frame.
pub const ENTRY_DEPTH: usize = 2048;

const DESCRIPTION_OFFSET: usize = 464;
const DESCRIPTION_MAGIC: u32 = 0x4650_5853;
const TRAILER_MAGIC: u32 = 0x4650_5845;
const XMM_OFFSET: usize = 160;

impl Context {
    fn description(&self) -> &ImageDescription {
        // SAFETY: only the kernel and `capture` make a context, and both describe its image.
        unsafe { &*((self.image + DESCRIPTION_OFFSET) as *const ImageDescription) }
    }
}

/// Where the program's state is when a handler falls due.
pub enum Origin<'a> {
    AtGate(&'a Frame),
    ByKernel(&'a Context),
}

impl Origin<'_> {
    pub fn stack_pointer(&self) -> usize {
        match self {
            Self::AtGate(frame) => frame.registers.sp,
            Self::ByKernel(context) => context.registers.sp,
        }
    }

    /// The top of the unused part of the interrupted stack. `is_caller_on_it` if the runtime's frames are there too.
    #[inline(always)]
    pub fn free_top(&self, is_caller_on_it: bool) -> usize {
        match self {
            Self::AtGate(_) if is_caller_on_it => stack::pointer() - 2 * RED_ZONE,
            Self::AtGate(frame) => core::ptr::from_ref(*frame) as usize,
            Self::ByKernel(context) => context.registers.sp - RED_ZONE,
        }
    }

    /// Whether the kernel's frame has room for AMX tiles. Only a kernel thread that has used them can load it.
    pub fn has_room_for_tiles(&self) -> bool {
        matches!(self, Self::ByKernel(context) if context.description().components & u64::from(float::TILE_DATA) != 0)
    }

    fn image_size(&self) -> usize {
        match self {
            Self::AtGate(_) => float::image_layout().1 + size_of_val(&TRAILER_MAGIC),
            Self::ByKernel(context) => context.description().size_with_trailer as usize,
        }
    }

    /// An upper bound on the size of the frame.
    pub fn frame_size(&self) -> usize {
        self.image_size() + size_of::<SignalFrame>() + 64
    }

    /// # Safety
    /// `image` is aligned to 64 and has room for `image_size` bytes.
    unsafe fn capture(&self, image: usize) -> Context {
        match *self {
            Self::ByKernel(context) => {
                // SAFETY: by the caller's promise.
                unsafe { (image as *mut u8).copy_from(context.image as *const u8, self.image_size()) };
                Context { image, ..*context }
            }
            Self::AtGate(frame) => {
                let (components, size) = float::image_layout();
                let description = ImageDescription {
                    magic: DESCRIPTION_MAGIC,
                    size_with_trailer: self.image_size() as u32,
                    components: components.into(),
                    size: size as u32,
                };
                // SAFETY: by the caller's promise; every offset is inside the image.
                unsafe {
                    const SSE_IS_PRESENT: u8 = 2;
                    float::save(image as *mut u8, components);
                    ((image + XMM_OFFSET) as *mut [u128; 16]).copy_from(frame.xmm(), 1);
                    *((image + 512) as *mut u8) |= SSE_IS_PRESENT;
                    ((image + DESCRIPTION_OFFSET) as *mut ImageDescription).write(description);
                    ((image + size) as *mut u32).write_unaligned(TRAILER_MAGIC);
                }
                ThreadState::reset_for_handler();
                let eflags = frame.flags();
                let mut registers = frame.registers;
                (registers.rcx, registers.r11) = (registers.pc, eflags as usize);
                let user_code_and_stack_segments = 0x33 | 0x2b << 48;
                Context {
                    flags: 7,
                    registers,
                    eflags,
                    segments: user_code_and_stack_segments,
                    image,
                    link: 0,
                    alt_stack: AltStack::default(),
                    fault: [0; 4],
                    reserved: [0; 8],
                    mask: 0,
                }
            }
        }
    }

    /// Builds a frame below `top`, lets `prepare` finish its context, and enters `handler`.
    /// The handler returns to `HandlerReturn`.
    ///
    /// # Safety
    /// The memory below `top` is the running fiber's to use, and no caller's frame needs dropping.
    pub unsafe fn enter_handler(
        self,
        top: usize,
        fiber: &Header,
        handler: usize,
        info: SignalInfo,
        prepare: impl FnOnce(&mut Context),
    ) -> ! {
        let image = (top - self.image_size()) & !63;
        let address = ((image - size_of::<SignalFrame>()) & !15) - 8;
        let frame = address as *mut SignalFrame;
        // SAFETY: by the caller's promise. We move below the frame before writing it.
        unsafe {
            stack::call_on(address, move |_| {
                let return_address = address_of!(eastio_handler_return);
                frame.write(SignalFrame { return_address, context: self.capture(image), info });
                prepare(&mut (*frame).context);
                let mut registers = (*frame).context.registers;
                let (info_at, context_at) = (&raw mut (*frame).info, &raw mut (*frame).context);
                registers.set_function_arguments([
                    info.signal as usize,
                    info_at as usize,
                    context_at as usize,
                ]);
                (registers.sp, registers.pc, registers.r11, registers.result) =
                    (address, handler, handler, 0);
                Frame::new(registers, fiber).leave()
            });
        }
        unreachable!("nobody continues the abandoned stack")
    }
}

/// `crate::signal` implements it for `SignalFrames`.
pub trait HandlerReturn {
    /// Runs when a handler returns, before the kernel loads the context.
    extern "C" fn handler_returned(context: &mut Context);
}

pub enum SignalFrames {}

/// The `sa_restorer` for frames that the kernel built.
pub fn restorer() -> usize {
    address_of!(eastio_signal_return)
}

/// Ends the process by `SIGILL`.
pub fn trap() -> ! {
    // SAFETY: only raises a fault.
    unsafe { asm!("ud2", options(noreturn, nomem, nostack)) }
}

global_asm!(
    // rsp points at the Context. An unwinder looks one byte before a return address, hence the nop.
    function!("eastio_signal_frame"),
    ".cfi_signal_frame",
    ".cfi_escape 0x0f, 4, 0x77, 0xa0, 0x01, 0x06", // the caller's frame is at [rsp + 160]
    ".set eastio_slot, 40",
    ".irp column, 8,9,10,11,12,13,14,15,5,4,6,3,1,0,2,7,16",
    ".cfi_escape 0x10, \\column, 3, 0x77, (eastio_slot & 0x7f) | 0x80, eastio_slot >> 7",
    ".set eastio_slot, eastio_slot + 8",
    ".endr",
    "nop",
    symbol!("eastio_handler_return"),
    "mov rdi, rsp",
    "call {on_return}",
    symbol!("eastio_signal_return"),
    "mov rax, {sigreturn}",
    "syscall",
    end_function!("eastio_signal_frame"),
    on_return = sym <SignalFrames as HandlerReturn>::handler_returned,
    sigreturn = const libc::SYS_rt_sigreturn,
);
