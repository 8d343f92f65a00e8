//! One system call of the program's, and the ways to hand it to the kernel.

use bitflags::bitflags;

use crate::arch::calls::Request;
use crate::arch::gate::Frame;
use crate::arch::interruptible;
use crate::arch::site::Traits;
use crate::fiber::Current;
use crate::io::{Descriptor, tracking};
use crate::outcome::{Errno, Error, Outcome};
use crate::scheduler::batching::CallSite;
use crate::scheduler::{self, net, placement};
use crate::signal;
use crate::sys::Sysno;

bitflags! {
    /// What a call needs, whichever way it goes.
    #[derive(Clone, Copy)]
    pub struct Needs: u8 {
        /// This argument is a descriptor, and must not be one of the runtime's.
        const FD = 1;
        const FD_1 = 1 << 1;
        const FD_2 = 1 << 2;
        /// A roaming main thread must make it on its own kernel thread.
        const HOME = 1 << 3;
        /// It can raise `SIGPIPE` and still report what it wrote.
        const SIGPIPE = 1 << 4;
        /// It is one of the calls with which threads wait for each other. glibc's callers of these have
        /// nothing in wide vector registers, and learn nothing of other processes.
        const THREAD_WAIT = 1 << 5;
        /// It spends long enough in the kernel to be made together with those of a cohort.
        const BATCHED = 1 << 6;
        /// It may come between two sends of a burst, unless its handler ends that. Any other call does.
        const IN_BURST = 1 << 7;
    }
}

impl Needs {
    /// Which of the call's arguments are descriptors.
    #[inline(always)]
    pub fn descriptors(self) -> impl Iterator<Item = usize> {
        (0..3).filter(move |index| self.bits() & Self::FD.bits() << index != 0)
    }
}

pub struct Call<'a> {
    pub fiber: Current,
    pub frame: &'a mut Frame,
    pub number: usize,
    pub arguments: [usize; 6],
    pub needs: Needs,
}

impl<'a> Call<'a> {
    #[inline(always)]
    pub fn new(fiber: Current, frame: &'a mut Frame, needs: Needs) -> Self {
        Self {
            fiber,
            number: frame.registers.syscall_number(),
            arguments: frame.registers.syscall_arguments(),
            frame,
            needs,
        }
    }

    /// An argument that the kernel takes as a C `int`.
    #[inline]
    pub fn int(&self, index: usize) -> i32 {
        self.arguments[index] as i32
    }

    #[inline]
    pub fn is(&self, call: impl Into<Option<Sysno>>) -> bool {
        call.into().is_some_and(|call| self.number == call.id() as usize)
    }

    /// For a call that is in the table.
    pub fn name(&self) -> Sysno {
        Sysno::new(self.number).unwrap_or(Sysno::restart_syscall)
    }

    /// Whether the program made the call itself, inline or through `syscall(2)`, and not glibc on its behalf.
    #[inline]
    pub fn is_raw(&self) -> bool {
        self.frame.traits.contains(Traits::RAW)
    }

    #[inline]
    pub fn site(&self) -> CallSite {
        // A thread's descriptor is at the top of its stack.
        CallSite::new(self.number, self.fiber.thread_pointer().wrapping_sub(self.frame.registers.sp))
    }

    /// Whether the fiber has a kernel thread that it may block.
    #[inline]
    pub fn is_bound(&self) -> bool {
        self.fiber.is_bound()
    }

    /// The descriptor that a call would wait for, unless the kernel is to do the waiting.
    #[inline(always)]
    pub fn descriptor(&self) -> Option<Descriptor> {
        if self.is_bound() {
            tracking::leave_to_kernel(self.int(0));
            return None;
        }
        scheduler::spend_budget(self.fiber);
        Descriptor::get(self.fiber, self.int(0))
    }

    /// Makes the call as it is. A signal can interrupt it, and the monitor steps in if it blocks.
    #[inline]
    pub fn forward(&self) -> Outcome {
        self.forward_as(self.number, self.arguments)
    }

    /// Makes the call with one argument changed.
    pub fn forward_with(&self, index: usize, value: usize) -> Outcome {
        let mut arguments = self.arguments;
        arguments[index] = value;
        self.forward_as(self.number, arguments)
    }

    #[inline]
    pub fn forward_as(&self, number: usize, arguments: [usize; 6]) -> Outcome {
        self.enter_kernel(number, &arguments, !0)
    }

    /// Makes a call that does not block, whatever signals are waiting.
    #[inline(always)]
    pub fn at_once(&self, call: Sysno, arguments: [usize; 6]) -> Outcome {
        self.enter_kernel(call.id() as usize, &arguments, 0)
    }

    /// As `at_once`, for a call that the architecture chooses.
    #[inline(always)]
    pub fn ask(&self, (call, arguments): Request) -> Outcome {
        self.at_once(call, arguments)
    }

    #[inline(always)]
    fn enter_kernel(&self, number: usize, arguments: &[usize; 6], interrupted_by: u32) -> Outcome {
        // SAFETY: the program asked for this call; a handler changes it only with memory of its own.
        let result =
            unsafe { interruptible::syscall(number, arguments, self.fiber.attention_word(), interrupted_by) };
        if let Err(Error(Errno::PIPE | Errno::FBIG)) = result {
            signal::collect_write_signals(self.fiber);
        }
        result
    }

    /// Gives the worker away, and then lets the call block in the kernel.
    #[inline(never)]
    pub fn slow(&mut self) -> Outcome {
        self.slowly(|call| call.forward())
    }

    /// Gives the worker away, so that `handler` may block.
    pub fn slowly(&mut self, handler: fn(&mut Call) -> Outcome) -> Outcome {
        for index in self.needs.descriptors() {
            tracking::leave_to_kernel(self.int(index));
        }
        scheduler::give_worker_away(self.fiber);
        let result = handler(self);
        for index in self.needs.descriptors() {
            tracking::after_blocking_call(self.int(index));
        }
        if result.is_ok() && self.needs.contains(Needs::SIGPIPE) {
            signal::collect_write_signals(self.fiber);
        }
        result
    }

    /// Binds the fiber for good, and then makes the call.
    pub fn pinned(&self) -> Outcome {
        placement::pin(self.fiber, self.name());
        self.forward()
    }

    /// Lets the stub make the call, for one that does not come back to the stack it was made on.
    pub fn in_callers_frame(&mut self) -> Outcome {
        net::uncover();
        self.frame.step_back();
        Ok(self.number)
    }
}
