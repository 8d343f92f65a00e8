//! The arguments of `clone` and `clone3`.

/// The start of the kernel's `struct clone_args`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct CloneArguments {
    pub flags: usize,
    pub pidfd: usize,
    pub child_tid: usize,
    pub parent_tid: usize,
    pub exit_signal: usize,
    /// With `stack_size` 0, as from `clone`, this is the top.
    pub stack: usize,
    pub stack_size: usize,
    pub tls: usize,
}

impl CloneArguments {
    /// Which of `clone`'s arguments is the stack.
    pub const STACK_ARGUMENT: usize = 1;

    /// From the arguments of `clone`, whose order differs between architectures.
    pub fn from_registers([flags, stack, parent_tid, child_tid, tls, _]: [usize; 6]) -> Self {
        Self { flags: flags as u32 as usize & !0xff, stack, parent_tid, child_tid, tls, ..Self::default() }
    }

    pub fn has(&self, flag: i32) -> bool {
        self.flags & flag as usize != 0
    }

    pub fn stack_top(&self) -> usize {
        self.stack.wrapping_add(self.stack_size)
    }
}
