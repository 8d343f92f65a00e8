//! The registers of the kernel thread under a fiber.
//!
//! A stop makes some blocked calls fail with `EINTR`, so only a thread that is computing is stopped.

use std::time::{Duration, Instant};
use std::{fs, mem, ptr, thread};

use eastio_inspect::unwind::Registers;
use eastio_inspect::wait::Call;
use gimli::{Register, X86_64};

const STOP_TIMEOUT: Duration = Duration::from_millis(200);
const ERESTARTNOHAND: i64 = 514;

#[derive(Clone, Copy)]
pub struct KernelThread {
    pub pid: i32,
    pub tid: i32,
}

impl KernelThread {
    /// `None` too if the thread is not one of the process's.
    fn file(self, name: &str) -> Option<String> {
        fs::read_to_string(format!("/proc/{}/task/{}/{name}", self.pid, self.tid)).ok()
    }

    /// In nanoseconds.
    pub fn cpu_time(self) -> Option<u64> {
        self.file("schedstat")?.split(' ').next()?.parse().ok()
    }

    /// The call that it is blocked in, if any, and the two registers that the kernel tells without a stop.
    pub fn blocked_at(self) -> Option<(Option<Call>, Registers)> {
        let line = self.file("syscall")?;
        let (number, words) = line.trim_end().split_once(' ')?;
        let words: Vec<_> =
            words.split(' ').filter_map(|word| u64::from_str_radix(word.get(2..)?, 16).ok()).collect();
        let (arguments, &[sp, pc]) = words.split_last_chunk()?;
        let call = number
            .parse()
            .ok()
            .zip(arguments.try_into().ok())
            .and_then(|(number, arguments)| Call::new(number, arguments));
        Some((call, Registers::with([(X86_64::RSP, sp), (X86_64::RA, pc)])))
    }

    /// Stops the thread for as long as `look` takes. `None` if it has another tracer, or does not stop.
    pub fn while_stopped<R: Send>(self, look: impl FnOnce(Registers) -> R + Send) -> Option<R> {
        self.file("syscall")?;
        // The kernel lets a tracee go when its tracer ends, even one that has yet to stop.
        thread::scope(|scope| scope.spawn(|| self.trace(look)).join().ok()?)
    }

    fn trace<R>(self, look: impl FnOnce(Registers) -> R) -> Option<R> {
        let request = |request, data: usize| {
            // SAFETY: each request below takes a number, or the address of a `user_regs_struct`.
            (unsafe { libc::ptrace(request, self.tid, 0usize, data) } == 0).then_some(())
        };
        request(libc::PTRACE_SEIZE, 0)?;
        request(libc::PTRACE_INTERRUPT, 0)?;
        let status = self.wait_for_stop()?;
        // SAFETY: it is all integers.
        let mut all: libc::user_regs_struct = unsafe { mem::zeroed() };
        let result = request(libc::PTRACE_GETREGS, ptr::from_mut(&mut all).expose_provenance()).map(|()| {
            // It began a call just before the stop. The kernel makes that again, unless a handler runs.
            if all.rax as i64 == -i64::from(libc::EINTR)
                && all.orig_rax as i64 >= 0
                && all.orig_rax as i64 != libc::SYS_close
            {
                all.rax = -ERESTARTNOHAND as u64;
                request(libc::PTRACE_SETREGS, ptr::from_ref(&all).expose_provenance());
            }
            let libc::user_regs_struct {
                rax,
                rdx,
                rcx,
                rbx,
                rsi,
                rdi,
                rbp,
                rsp,
                r8,
                r9,
                r10,
                r11,
                r12,
                r13,
                r14,
                r15,
                rip,
                ..
            } = all;
            let values = [rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, r8, r9, r10, r11, r12, r13, r14, r15, rip];
            look(Registers::with((0..).map(Register).zip(values)))
        });
        // It may have stopped for a signal of the program's, which must go on.
        let is_our_stop = status >> 16 != 0;
        request(libc::PTRACE_DETACH, if is_our_stop { 0 } else { libc::WSTOPSIG(status) as usize });
        result
    }

    fn wait_for_stop(self) -> Option<i32> {
        let (start, mut status) = (Instant::now(), 0);
        // SAFETY: writes to a local.
        while unsafe { libc::waitpid(self.tid, &raw mut status, libc::__WALL | libc::WNOHANG) } == 0 {
            if start.elapsed() > STOP_TIMEOUT {
                return None;
            }
            thread::sleep(Duration::from_micros(20));
        }
        libc::WIFSTOPPED(status).then_some(status)
    }
}
