//! One system call of the program's, and the ways to hand it to the kernel.

use crate::arch::gate::Frame;
use crate::arch::{interruptible, site};
use crate::fiber::{Fiber, Flag};
use crate::io::{Descriptor, lifecycle};
use crate::sys::{Errno, Result, Sysno};
use crate::{scheduler, signal};

pub struct Call<'a> {
    pub fiber: &'static Fiber,
    pub frame: &'a mut Frame,
    pub number: usize,
    pub arguments: [usize; 6],
}

impl Call<'_> {
    /// An argument that the kernel takes as a C `int`.
    #[inline]
    pub fn int(&self, index: usize) -> i32 {
        self.arguments[index] as i32
    }

    #[inline]
    pub fn is(&self, call: Sysno) -> bool {
        self.number == call.id() as usize
    }

    /// For a call that is in the table.
    pub fn name(&self) -> Sysno {
        Sysno::new(self.number).unwrap_or(Sysno::restart_syscall)
    }

    /// Whether the program made the call through `syscall(2)`, and not glibc on its behalf.
    #[inline]
    pub fn is_raw(&self) -> bool {
        site::traits(self.frame.continuation()).is_raw
    }

    /// Whether the fiber has a kernel thread that it may block.
    #[inline]
    pub fn is_bound(&self) -> bool {
        self.fiber.is(Flag::Bound)
    }

    /// The descriptor that a call would wait for, unless the kernel is to do the waiting.
    #[inline(always)]
    pub fn descriptor(&self) -> Option<Descriptor> {
        if self.is_bound() {
            lifecycle::leave_to_kernel(self.int(0));
            return None;
        }
        scheduler::spend_budget(self.fiber);
        Descriptor::get(self.fiber, self.int(0))
    }

    /// Makes the call as it is. A signal can interrupt it, and the monitor steps in if it blocks.
    #[inline]
    pub fn forward(&self) -> Result<usize> {
        self.forward_as(self.number, self.arguments)
    }

    /// Makes the call with one argument changed.
    pub fn forward_with(&self, index: usize, value: usize) -> Result<usize> {
        let mut arguments = self.arguments;
        arguments[index] = value;
        self.forward_as(self.number, arguments)
    }

    #[inline]
    pub fn forward_as(&self, number: usize, arguments: [usize; 6]) -> Result<usize> {
        self.enter_kernel(number, &arguments, !0)
    }

    /// Makes a call that does not block, whatever signals are waiting.
    #[inline(always)]
    pub fn at_once(&self, call: Sysno, arguments: [usize; 6]) -> Result<usize> {
        self.enter_kernel(call.id() as usize, &arguments, 0)
    }

    #[inline(always)]
    fn enter_kernel(&self, number: usize, arguments: &[usize; 6], interrupted_by: u32) -> Result<usize> {
        // SAFETY: the program asked for this call; a handler changes it only with memory of its own.
        let result =
            unsafe { interruptible::syscall(number, arguments, &self.fiber.gate.attention, interrupted_by) };
        if let Err(Errno::EPIPE | Errno::EFBIG) = result {
            signal::collect_write_signals(self.fiber);
        }
        result
    }

    /// Gives the worker away, and then lets the call block in the kernel.
    pub fn slow(&self) -> Result<usize> {
        for index in super::table::descriptor_arguments(self.number) {
            lifecycle::leave_to_kernel(self.int(index));
        }
        scheduler::give_worker_away(self.fiber);
        let result = self.forward();
        for index in super::table::descriptor_arguments(self.number) {
            lifecycle::after_blocking_call(self.int(index));
        }
        result
    }

    /// As `slow`, for a write, which can raise `SIGPIPE` and still report what it wrote.
    pub fn slow_write(&self) -> Result<usize> {
        self.slow().inspect(|_| signal::collect_write_signals(self.fiber))
    }

    /// Binds the fiber for good, and then makes the call.
    pub fn pinned(&self) -> Result<usize> {
        signal::binding::pin(self.fiber, self.name());
        self.forward()
    }

    /// Lets the stub make the call, for one that does not come back to the stack it was made on.
    pub fn in_callers_frame(&mut self) -> Result<usize> {
        self.frame.step_back();
        Ok(self.number)
    }
}
