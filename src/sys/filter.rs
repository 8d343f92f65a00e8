//! Whether the runtime's own calls can pass a seccomp filter, found by running it on each of them.

use alloc::vec::Vec;
use core::fmt::{self, Display, Formatter};

use libc::{
    BPF_ABS, BPF_ALU, BPF_AND, BPF_JA, BPF_JEQ, BPF_JGE, BPF_JGT, BPF_JMP, BPF_JSET, BPF_K, BPF_LD, BPF_LDX,
    BPF_RET, BPF_ST, BPF_STX, BPF_W, SECCOMP_RET_ACTION_FULL, SECCOMP_RET_ALLOW, SECCOMP_RET_ERRNO,
    SECCOMP_RET_LOG, sock_filter,
};

use super::Sysno::{self, *};
use crate::arch::abi;
use crate::arch::calls::legacy;

/// Without one of these the runtime would fail, or give the program a wrong result.
const NEEDED: &[Sysno] = &[
    futex,
    mmap,
    munmap,
    exit,
    exit_group,
    getpid,
    gettid,
    getuid,
    tgkill,
    kill,
    rt_tgsigqueueinfo,
    rt_sigaction,
    rt_sigprocmask,
    rt_sigpending,
    rt_sigtimedwait,
    rt_sigreturn,
    sigaltstack,
    set_tid_address,
    set_robust_list,
    clock_gettime,
    timerfd_settime,
    read,
    write,
    writev,
    close,
    fstat,
    fcntl,
    getsockopt,
    setsockopt,
    recvfrom,
    recvmsg,
    sendto,
    sendmsg,
];

/// The runtime does without these if they fail.
const OPTIONAL: &[Sysno] = &[
    clone,
    mprotect,
    madvise,
    prctl,
    rseq,
    get_robust_list,
    prlimit64,
    sched_getaffinity,
    sched_getattr,
    ioprio_get,
    epoll_create1,
    epoll_ctl,
    eventfd2,
    timerfd_create,
    signalfd4,
    ioctl,
    preadv2,
    pwritev2,
    vmsplice,
    newfstatat,
    readlinkat,
    lseek,
    pread64,
    getdents64,
    getcpu,
    getrusage,
    waitid,
    unshare,
    // glibc makes these while it is being tried out.
    brk,
    getrandom,
    sched_get_priority_min,
    sched_get_priority_max,
];

/// The reason that a filter gives for kernel threads.
pub struct Obstruction(pub Sysno);

impl Display for Obstruction {
    fn fmt(&self, formatter: &mut Formatter) -> fmt::Result {
        write!(formatter, "the program's seccomp filter may refuse {}, which eastio uses", self.0)
    }
}

/// What the program is installing.
#[derive(Clone, Copy)]
pub enum Filter<'a> {
    Strict,
    Program(&'a [sock_filter]),
}

/// Has all the memory that it needs, so that it can be used under the filter.
pub struct Evaluator {
    /// For each step that can be reached: the accumulator, if it is the same on every path.
    reached: Vec<Option<Option<u32>>>,
}

impl Default for Evaluator {
    fn default() -> Self {
        Self { reached: Vec::with_capacity(libc::BPF_MAXINSNS as usize) }
    }
}

impl Evaluator {
    /// A call of the runtime's that the filter may harm.
    pub fn obstructed(&mut self, filter: Filter) -> Option<Sysno> {
        let of_architecture = |calls: &'static [Option<Sysno>]| calls.iter().flatten();
        let needed =
            NEEDED.iter().chain(of_architecture(&[legacy::poll, legacy::select, legacy::epoll_wait]));
        let optional =
            OPTIONAL.iter().chain(of_architecture(&[legacy::open, legacy::readlink, legacy::arch_prctl]));
        let mut tests = needed
            .map(|&call| (call, is_allowed as Test))
            .chain(optional.map(|&call| (call, is_harmless as Test)));
        tests.find(|&(call, test)| !self.always_gives(filter, call, test)).map(|(call, _)| call)
    }

    pub fn allows(&mut self, filter: Filter, call: Sysno) -> bool {
        self.always_gives(filter, call, is_allowed)
    }

    /// Whether the verdict passes `test` whatever the call's arguments are. Jumps only go forwards.
    fn always_gives(&mut self, filter: Filter, call: Sysno, test: Test) -> bool {
        let Filter::Program(code) = filter else { return matches!(call, read | write | exit | rt_sigreturn) };
        let reached = &mut self.reached;
        reached.clear();
        reached.resize(code.len(), None);
        let reach = |reached: &mut [Option<Option<u32>>], step: usize, value: Option<u32>| {
            if let Some(slot) = reached.get_mut(step) {
                *slot = Some(value.filter(|_| slot.is_none_or(|other| other == value)));
            }
        };
        reach(reached, 0, None);
        for (step, &sock_filter { code, jt, jf, k }) in code.iter().enumerate() {
            let Some(value) = reached[step] else { continue };
            let (code, next) = (u32::from(code), step + 1);
            let mut go = |distance: usize, value| reach(reached, next + distance, value);
            match code & 7 {
                BPF_RET if code == BPF_RET | BPF_K && test(k & SECCOMP_RET_ACTION_FULL) => {}
                BPF_RET => return false,
                BPF_JMP if code == BPF_JMP | BPF_JA => go(k as usize, value),
                BPF_JMP => {
                    let holds = value.and_then(|value| compare(code, value, k));
                    for (outcome, distance) in [(true, jt), (false, jf)] {
                        if holds != Some(!outcome) {
                            go(distance.into(), value);
                        }
                    }
                }
                BPF_LD if code == BPF_LD | BPF_W | BPF_ABS => go(0, field(k, call)),
                BPF_ALU if code == BPF_ALU | BPF_AND | BPF_K => go(0, value.map(|value| value & k)),
                BPF_LDX | BPF_ST | BPF_STX => go(0, value),
                _ => go(0, None),
            }
        }
        true
    }
}

type Test = fn(u32) -> bool;

fn is_allowed(action: u32) -> bool {
    matches!(action, SECCOMP_RET_ALLOW | SECCOMP_RET_LOG)
}

fn is_harmless(action: u32) -> bool {
    is_allowed(action) || action == SECCOMP_RET_ERRNO
}

/// The word at this offset in `struct seccomp_data`, unless it is an argument or the address.
fn field(offset: u32, call: Sysno) -> Option<u32> {
    match offset {
        0 => Some(call.id() as u32),
        4 => Some(abi::AUDIT_ARCHITECTURE),
        _ => None,
    }
}

/// `None` for a comparison with the index register.
fn compare(code: u32, value: u32, constant: u32) -> Option<bool> {
    match code & !BPF_JMP {
        BPF_JEQ => Some(value == constant),
        BPF_JGT => Some(value > constant),
        BPF_JGE => Some(value >= constant),
        BPF_JSET => Some(value & constant != 0),
        _ => None,
    }
}

/// What a call installs, if it is one that does: `Some(None)` for the strict mode, or the address of a `sock_fprog`.
pub fn installed_by(number: usize, [first, second, third]: [usize; 3]) -> Option<Option<usize>> {
    match (Sysno::new(number)?, first as u32, second as u32) {
        (seccomp, libc::SECCOMP_SET_MODE_STRICT, _) => Some(None),
        (seccomp, libc::SECCOMP_SET_MODE_FILTER, _) => Some(Some(third)),
        (prctl, option, mode) if option == libc::PR_SET_SECCOMP as u32 => {
            Some((mode != libc::SECCOMP_MODE_STRICT).then_some(third))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use libc::SECCOMP_RET_KILL_PROCESS;

    use super::*;

    fn step(code: u32, k: u32, jt: u8, jf: u8) -> sock_filter {
        sock_filter { code: code as u16, jt, jf, k }
    }

    /// Gives `verdict` to one call if its first argument is 7.
    fn obstructed(call: Sysno, verdict: u32) -> Option<Sysno> {
        let (load, equals) = (BPF_LD | BPF_W | BPF_ABS, BPF_JMP | BPF_JEQ | BPF_K);
        let code = [
            step(load, 4, 0, 0),
            step(equals, abi::AUDIT_ARCHITECTURE, 1, 0),
            step(BPF_RET, SECCOMP_RET_KILL_PROCESS, 0, 0),
            step(load, 0, 0, 0),
            step(equals, call.id() as u32, 0, 3),
            step(load, 16, 0, 0),
            step(equals, 7, 0, 1),
            step(BPF_RET, verdict, 0, 0),
            step(BPF_RET, SECCOMP_RET_ALLOW, 0, 0),
        ];
        Evaluator::default().obstructed(Filter::Program(&code))
    }

    #[test]
    fn only_harm_to_a_call_of_the_runtimes_counts() {
        let refusal = SECCOMP_RET_ERRNO | libc::EPERM as u32;
        assert_eq!(obstructed(ptrace, SECCOMP_RET_KILL_PROCESS), None);
        assert_eq!(obstructed(madvise, SECCOMP_RET_KILL_PROCESS), Some(madvise));
        assert_eq!(obstructed(madvise, refusal), None);
        assert_eq!(obstructed(recvfrom, refusal), Some(recvfrom));
        assert_eq!(obstructed(recvfrom, SECCOMP_RET_LOG), None);
        assert_eq!(Evaluator::default().obstructed(Filter::Strict), Some(futex));
    }
}
