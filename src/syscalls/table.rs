//! The one table of system calls. Dispatch, the choice of sites to patch and
//! `docs/compatibility.md` all come from it. A call that it does not know goes straight to the kernel.

use super::{
    Call, cpu_clock, descriptor, futex, identity, memory, message, poll, privilege, proc_files, process,
    signal, sleep, socket, transfer,
};
use crate::sys::{Result, Sysno};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    /// Parks the fiber where it would block.
    Parks,
    /// Is answered or adjusted by the runtime.
    Emulated,
    /// Gives its worker away, then blocks in the kernel.
    Slow,
    /// Gives the thread a kernel thread of its own.
    Binds,
    /// Goes to the kernel, but not with a hidden descriptor, and a signal can interrupt it.
    Passes,
}

type Handler = fn(&mut Call) -> Result<usize>;

#[derive(Clone, Copy)]
pub struct Rule {
    pub way: Way,
    /// Bit `n` is set if argument `n` is a descriptor.
    descriptors: u8,
    pub(super) handler: Handler,
}

/// Calls that are treated alike.
pub struct Row {
    pub calls: &'static [Sysno],
    pub rule: Rule,
    pub note: &'static str,
}

const NO_FD: u8 = 0;
const FD: u8 = 1;
const FD_1: u8 = 0b10;
const FD_FD: u8 = 0b11;
const FD_0_2: u8 = 0b101;

fn forward(call: &mut Call) -> Result<usize> {
    call.forward()
}

fn slow(call: &mut Call) -> Result<usize> {
    call.slow()
}

fn slow_write(call: &mut Call) -> Result<usize> {
    call.slow_write()
}

fn futex_wait(call: &mut Call) -> Result<usize> {
    futex::wait_in_kernel(call)
}

fn pinned(call: &mut Call) -> Result<usize> {
    call.pinned()
}

macro_rules! rows {
    ($($way:ident $descriptors:tt [$($call:ident)+] $handler:path, $note:literal;)+) => {
        &[$(Row {
            calls: &[$(Sysno::$call),+],
            rule: Rule { way: Way::$way, descriptors: $descriptors, handler: $handler },
            note: $note,
        }),+]
    };
}

pub const ROWS: &[Row] = rows! {
    Parks FD [read readv preadv2] transfer::read, "On sockets, pipes, eventfds, timerfds and inotify. Slow on terminals, other devices, and for 1 MiB or more of a file. Binds on a signalfd.";
    Parks FD [write writev pwritev2] transfer::write, "On sockets and pipes, until all is written. Slow on a full FIFO, a full pipe that is shared before Linux 6.4, terminals, other devices, and for 1 MiB or more of a file.";
    Parks FD [recvfrom recvmsg] message::receive, "Slow with `SO_RCVLOWAT`, and for `MSG_WAITALL` with `MSG_PEEK` or control data.";
    Parks FD [sendto sendmsg] message::send, "Slow when a datagram to an explicit address must wait. On a stream, slow with `MSG_ZEROCOPY`, timestamps, Fast Open, or control data other than descriptors.";
    Parks FD [recvmmsg] message::receive_many, "Slow with a timeout argument.";
    Parks FD [sendmmsg] message::send_many, "";
    Parks FD_FD [sendfile] transfer::sendfile, "Slow unless it writes to a socket that was never shared.";
    Parks FD [accept accept4] socket::accept, "";
    Parks FD [connect] socket::connect, "Slow on a socket that was shared, and at a Unix listener with a full backlog.";
    Parks NO_FD [poll ppoll] poll::poll, "Slow on devices and files, whose event another look could use up.";
    Parks NO_FD [select pselect6] poll::select, "As `poll`.";
    Parks FD [epoll_wait epoll_pwait epoll_pwait2] poll::epoll_wait, "Slow if the set holds a device, a file or another set. A few threads that wait again and again are bound, since an event loop gains nothing from a fiber.";
    Parks NO_FD [nanosleep clock_nanosleep] sleep::sleep, "Slow on clocks other than the real-time and monotonic ones.";
    Parks NO_FD [pause rt_sigsuspend] sleep::pause, "";
    Parks NO_FD [sched_yield] sleep::sched_yield, "";
    Parks NO_FD [futex] futex::futex, "A process-shared wait is slow, except a join. Priority inheritance binds.";
    Parks NO_FD [futex_wake] futex::futex_wake, "Wakes parked fibers too.";
    Parks NO_FD [futex_requeue] futex::futex_requeue, "Moves parked fibers too.";

    Emulated NO_FD [clone clone3 fork vfork] process::clone, "glibc's threads become fibers. The child of a `fork` starts with one kernel thread. A thread is bound until it has waited for its child processes.";
    Emulated NO_FD [exit] process::exit, "";
    Emulated NO_FD [mmap munmap mprotect madvise] memory::map, "Thread stacks come from a pool.";
    Emulated NO_FD [mlockall munlockall] memory::lock_all, "While memory is locked, the pool keeps no free stacks.";
    Emulated NO_FD [gettid set_tid_address set_robust_list rseq] identity::own, "Ids are virtual. Restartable sequences give `ENOSYS`.";
    Emulated NO_FD [sched_getaffinity sched_getparam sched_getscheduler sched_getattr sched_rr_get_interval getpriority ioprio_get] identity::ask_about_thread, "Take virtual ids.";
    Emulated NO_FD [getpgid getsid prlimit64 process_vm_readv process_vm_writev migrate_pages move_pages kcmp] identity::ask_about_process, "Take virtual ids.";
    Emulated NO_FD [capget] privilege::capabilities, "Takes virtual ids.";
    Emulated NO_FD [prctl] privilege::prctl, "Names are per fiber. Setting anything that belongs to a thread binds.";
    Emulated NO_FD [clock_gettime clock_getres getrusage] cpu_clock::read, "Each fiber has its own CPU clock.";
    Emulated NO_FD [timer_create timer_settime timer_delete] cpu_clock::timer, "A timer that signals a thread, or counts its CPU time, binds that thread.";
    Emulated NO_FD [rt_sigaction] signal::sigaction, "";
    Emulated NO_FD [rt_sigprocmask] signal::sigprocmask, "Per fiber.";
    Emulated NO_FD [rt_sigpending] signal::sigpending, "Per fiber.";
    Emulated NO_FD [sigaltstack] signal::sigaltstack, "Per fiber.";
    Emulated NO_FD [tkill tgkill rt_tgsigqueueinfo] signal::to_thread, "Take virtual ids.";
    Emulated NO_FD [kill rt_sigqueueinfo] signal::to_process, "Take virtual ids.";
    Emulated FD [pidfd_send_signal] signal::to_process, "";
    Emulated NO_FD [setuid setgid setreuid setregid setresuid setresgid setgroups] privilege::set_ids, "Repeated on every kernel thread. Binds if made through `syscall`.";
    Emulated NO_FD [socket socketpair pipe pipe2 eventfd eventfd2 timerfd_create epoll_create epoll_create1 inotify_init inotify_init1] descriptor::create, "";
    Emulated NO_FD [open openat openat2 creat] proc_files::open, "A fiber's `comm` under `/proc` is its name. Its other files there bind it. Later threads inherit a label that is written under `attr`.";
    Emulated NO_FD [stat lstat access readlink chdir] proc_files::inspect, "A fiber's path under `/proc` binds it.";
    Emulated FD [newfstatat statx faccessat faccessat2 readlinkat] proc_files::inspect, "As `stat`.";
    Emulated FD [getdents64] proc_files::list, "`/proc/self/fd` leaves out the runtime's descriptors.";
    Emulated FD [close] descriptor::close, "A call that is blocked on the descriptor goes on.";
    Emulated NO_FD [close_range] descriptor::close_range, "Spares the runtime's descriptors.";
    Emulated FD [dup dup2 dup3] descriptor::dup, "The runtime's descriptors move out of the way.";
    Emulated FD [pidfd_getfd] descriptor::take_from_process, "";
    Emulated FD [fcntl] descriptor::fcntl, "Waiting for a lock is slow. A thread that becomes a file's owner is bound, as by a lease, `F_NOTIFY`, or `O_ASYNC` on a device.";
    Emulated FD [ioctl] descriptor::ioctl, "";
    Emulated FD [shutdown] socket::shutdown, "";
    Emulated FD [setsockopt] socket::setsockopt, "";
    Emulated FD_0_2 [epoll_ctl] poll::epoll_ctl, "";

    Slow FD [fsync fdatasync syncfs sync_file_range fallocate readahead flock mq_timedsend mq_timedreceive] slow, "";
    Slow FD_0_2 [copy_file_range splice] slow_write, "";
    Slow FD_FD [tee] slow_write, "";
    Slow FD [vmsplice] slow_write, "";
    Slow FD [pread64 preadv pwrite64 pwritev] transfer::positioned, "For 1 MiB or more.";
    Slow NO_FD [sync msync msgsnd msgrcv semop semtimedop io_getevents io_pgetevents] slow, "";
    Slow NO_FD [futex_wait futex_waitv] futex_wait, "";
    Slow NO_FD [wait4 waitid] process::wait, "Unless `WNOHANG` is given.";

    Binds NO_FD [rt_sigtimedwait] signal::sigtimedwait, "";
    Binds NO_FD [signalfd signalfd4] signal::signalfd, "";
    Binds NO_FD [execve execveat] process::exec, "";
    Binds NO_FD [sched_setaffinity sched_setparam sched_setscheduler sched_setattr setpriority ioprio_set] privilege::place_thread, "Binds the thread that is named. Its later threads inherit the setting.";
    Binds NO_FD [capset] privilege::capabilities, "Later threads inherit the setting.";
    Binds NO_FD [seccomp landlock_restrict_self lsm_set_self_attr setfsuid setfsgid keyctl add_key request_key set_mempolicy iopl ioperm modify_ldt personality arch_prctl] privilege::confine, "Later threads inherit the setting.";
    Binds NO_FD [unshare setns] privilege::unshare, "Later threads inherit the setting.";
    Binds NO_FD [get_robust_list pidfd_open perf_event_open] identity::need_kernel_thread, "Binds the thread that is named.";
    Binds NO_FD [ptrace io_uring_setup] pinned, "";

    Passes FD [fstat fstatfs lseek ftruncate fchmod fchown fchdir fadvise64 getsockopt getsockname getpeername bind listen timerfd_settime timerfd_gettime io_uring_enter] forward, "";
    Passes FD [fsetxattr fgetxattr flistxattr fremovexattr setxattrat getxattrat listxattrat removexattrat file_getattr file_setattr mkdirat mknodat fchownat futimesat unlinkat fchmodat fchmodat2 utimensat name_to_handle_at open_by_handle_at getdents cachestat quotactl_fd finit_module] forward, "";
    Passes FD [inotify_add_watch inotify_rm_watch fanotify_mark mq_notify mq_getsetattr io_uring_register process_madvise process_mrelease landlock_add_rule open_tree open_tree_attr fsconfig fsmount fspick mount_setattr] forward, "";
    Passes FD_0_2 [renameat renameat2 linkat move_mount] forward, "";
    Passes FD_1 [symlinkat] forward, "";
    Passes NO_FD [getrandom syslog] forward, "";
};

macro_rules! calls {
    ($($call:ident)+) => { &[$(Sysno::$call),+] };
}

/// The calls that do the same on any of the process's kernel threads, take none of its descriptors,
/// and do not wait for long. Their sites are not patched.
pub const UNTOUCHED: &[&[Sysno]] = &[
    // Memory.
    calls!(brk mremap mincore mlock mlock2 munlock mseal remap_file_pages mbind get_mempolicy set_mempolicy_home_node membarrier map_shadow_stack shmget shmat shmdt shmctl),
    // A switch carries the rights that `pkey_alloc` gives its caller.
    calls!(pkey_alloc pkey_free pkey_mprotect),
    // Paths. Every kernel thread has the same directories and umask, unless its fiber is pinned.
    calls!(truncate getcwd rename mkdir rmdir link unlink symlink chmod chown lchown umask utime utimes mknod statfs ustat sysfs chroot pivot_root mount umount2 statmount listmount quotactl acct swapon swapoff),
    calls!(setxattr lsetxattr getxattr lgetxattr listxattr llistxattr removexattr lremovexattr),
    // New descriptors, whose kind is asked at their first use.
    calls!(memfd_create memfd_secret userfaultfd fanotify_init mq_open fsopen bpf landlock_create_ruleset),
    // What belongs to the process, or is the same on all kernel threads that a fiber can run on.
    calls!(getpid getppid getpgrp setpgid setsid exit_group getuid getgid geteuid getegid getresuid getresgid getgroups getrlimit setrlimit times getcpu lsm_get_self_attr),
    calls!(alarm getitimer setitimer timer_gettime timer_getoverrun semget semctl msgget msgctl mq_unlink io_setup io_destroy io_submit io_cancel),
    // The system.
    calls!(uname sysinfo time gettimeofday settimeofday clock_settime adjtimex clock_adjtime sched_get_priority_max sched_get_priority_min sethostname setdomainname vhangup reboot init_module delete_module kexec_load kexec_file_load lsm_list_modules),
    // These belong to the kernel's own frames.
    calls!(rt_sigreturn restart_syscall uretprobe uprobe),
    // Linux no longer has these, or has them only for 32-bit programs.
    calls!(uselib _sysctl create_module get_kernel_syms query_module nfsservctl getpmsg putpmsg afs_syscall tuxcall security vserver lookup_dcookie epoll_ctl_old epoll_wait_old set_thread_area get_thread_area),
];

const SIZE: usize = 512;

static RULES: [Option<Rule>; SIZE] = {
    let mut rules = [None; SIZE];
    let mut row = 0;
    while row < ROWS.len() {
        let mut call = 0;
        while call < ROWS[row].calls.len() {
            let slot = &mut rules[ROWS[row].calls[call].id() as usize];
            assert!(slot.is_none(), "a call has two rows");
            *slot = Some(ROWS[row].rule);
            call += 1;
        }
        row += 1;
    }
    rules
};

#[inline]
pub fn rule(number: usize) -> Option<&'static Rule> {
    RULES.get(number)?.as_ref()
}

/// Which of a call's arguments are descriptors.
#[inline]
pub(super) fn descriptor_arguments(number: usize) -> impl Iterator<Item = usize> {
    let descriptors = rule(number).map_or(0, |rule| rule.descriptors);
    (0..3).filter(move |index| descriptors & 1 << index != 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_known_call_is_classified_once() {
        for call in (0..SIZE).filter_map(Sysno::new) {
            let untouched = UNTOUCHED.iter().copied().flatten().filter(|&&other| other == call).count();
            assert_eq!(untouched + usize::from(rule(call.id() as usize).is_some()), 1, "{call}");
        }
        assert!((Sysno::last().id() as usize) < SIZE);
    }
}
