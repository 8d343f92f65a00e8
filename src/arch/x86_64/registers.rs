//! The general registers, in the order of the kernel's signal frame.

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Registers {
    r8: usize,
    r9: usize,
    r10: usize,
    pub(super) r11: usize,
    r12: usize,
    r13: usize,
    r14: usize,
    r15: usize,
    rdi: usize,
    rsi: usize,
    rbp: usize,
    rbx: usize,
    rdx: usize,
    /// The number of a system call on the way in, and its result on the way out.
    pub result: usize,
    pub(super) rcx: usize,
    pub sp: usize,
    pub pc: usize,
}

impl Registers {
    /// The kernel reads only the low half of the register.
    #[inline]
    pub fn syscall_number(&self) -> usize {
        self.result as u32 as usize
    }

    #[inline]
    pub fn syscall_arguments(&self) -> [usize; 6] {
        // SAFETY: they are references. Volatile, since a wider load stalls behind the gate's stores of single words.
        [&self.rdi, &self.rsi, &self.rdx, &self.r10, &self.r8, &self.r9]
            .map(|register| unsafe { core::ptr::read_volatile(register) })
    }

    pub(super) fn set_function_arguments(&mut self, arguments: [usize; 3]) {
        [self.rdi, self.rsi, self.rdx] = arguments;
    }
}
