//! The one table of system calls. Dispatch, the choice of sites to patch and
//! `docs/compatibility.md` all come from it. A call that it does not know goes straight to the kernel.

use super::call::{Call, Needs};
use super::way::{self, Rule, Way};
use super::{
    cpu_clock, descriptor, futex, identity, memory, message, poll, privilege, proc_files, process, ring,
    signal, sleep, socket, transfer,
};
use crate::arch::calls::legacy;
use crate::arch::gate::Frame;
use crate::fiber::Current;
use crate::outcome::{Outcome, Restart};
use crate::sys::Sysno;

type Server = fn(&mut Frame, Current) -> Option<Restart>;

/// Calls that are treated alike.
pub struct Row {
    pub way: Way,
    /// `None` for one that this architecture lacks.
    pub calls: &'static [Option<Sysno>],
    pub note: &'static str,
    serve: Server,
}

fn forward(call: &mut Call) -> Outcome {
    call.forward()
}

/// A name in brackets is that of a call which only some architectures have.
macro_rules! call {
    (($name:ident)) => {
        legacy::$name
    };
    ($name:ident) => {
        Some(Sysno::$name)
    };
}

/// `Way NEEDS [calls] handler, if condition, "note"`. The needs and the condition may be left out.
macro_rules! row {
    ($way:ident $($needs:ident)* [$($call:tt)*] $handler:path, $(if $condition:path,)? $note:literal) => {{
        enum This {}
        impl Rule for This {
            const WAY: Way = Way::$way;
            const NEEDS: Needs = Needs::empty()$(.union(Needs::$needs))*;

            #[inline(always)]
            fn applies(_call: &Call) -> bool {
                true $(&& $condition(_call))?
            }

            #[inline(always)]
            fn handle(call: &mut Call) -> Outcome {
                $handler(call)
            }
        }
        Row { way: Way::$way, calls: &[$(call!($call)),*], note: $note, serve: way::serve::<This> }
    }};
}

macro_rules! rows {
    ($($($word:ident)+ [$($call:tt)+] $handler:path, $(if $condition:path,)? $note:literal;)+) => {
        &[$(row!($($word)+ [$($call)+] $handler, $(if $condition,)? $note)),+]
    };
}

pub const ROWS: &[Row] = rows! {
    Parks FD BATCHED IN_BURST [read readv preadv2] transfer::read, "On sockets, pipes, eventfds, timerfds and inotify. Slow on terminals, other devices, and for 1 MiB or more of a file. Binds on a signalfd.";
    Parks FD SIGPIPE BATCHED IN_BURST [write writev pwritev2] transfer::write, "On sockets and pipes, until all is written. Slow on a full FIFO, a full pipe that is shared before Linux 6.4, terminals, other devices, and for 1 MiB or more of a file.";
    Parks FD BATCHED [recvfrom recvmsg] message::receive, "Slow with `SO_RCVLOWAT`, and for `MSG_WAITALL` with `MSG_PEEK` or control data.";
    Parks FD BATCHED IN_BURST [sendto sendmsg] message::send, "Slow when a datagram to an explicit address must wait. On a stream, slow with `MSG_ZEROCOPY`, timestamps, Fast Open, or control data other than descriptors.";
    Parks FD BATCHED [recvmmsg] message::receive_many, "Slow with a timeout argument.";
    Parks FD BATCHED [sendmmsg] message::send_many, "";
    Parks FD FD_1 SIGPIPE BATCHED IN_BURST [sendfile] transfer::sendfile, "Slow unless it writes to a socket that was never shared.";
    Parks FD BATCHED [accept accept4] socket::accept, "";
    Parks FD BATCHED [connect] socket::connect, "Slow on a socket that was shared, and at a Unix listener with a full backlog.";
    Parks BATCHED IN_BURST [(poll) ppoll] poll::poll, "Slow on devices and files, whose event another look could use up.";
    Parks BATCHED IN_BURST [(select) pselect6] poll::select, "As `poll`.";
    Parks FD [(epoll_wait) epoll_pwait epoll_pwait2] poll::epoll_wait, "Slow if the set holds a device, a file or another set. A few threads that wait again and again are bound, since an event loop gains nothing from a fiber.";
    Parks [nanosleep clock_nanosleep] sleep::sleep, "Slow on clocks other than the real-time and monotonic ones.";
    Parks [(pause) rt_sigsuspend] sleep::pause, "";
    Parks THREAD_WAIT [sched_yield] sleep::sched_yield, "";
    Parks THREAD_WAIT IN_BURST [futex] futex::futex, "A process-shared wait is slow, except a join. Priority inheritance binds.";
    Parks [futex_wake] futex::futex_wake, "Wakes parked fibers too.";
    Parks [futex_requeue] futex::futex_requeue, "Moves parked fibers too.";

    Emulated [clone clone3 (fork) (vfork)] process::clone, "glibc's threads become fibers. The child of a `fork` starts with one kernel thread. A thread is bound until its child processes have been waited for.";
    Emulated HOME [exit] process::exit, "";
    Emulated [exit_group] process::exit_group, "";
    Emulated IN_BURST [mmap munmap mprotect madvise] memory::map, "Thread stacks come from a pool.";
    Emulated [mlockall munlockall] memory::lock_all, "While memory is locked, the pool keeps no free stacks.";
    Emulated IN_BURST [gettid set_tid_address] identity::own, "Ids are virtual.";
    Emulated [set_robust_list] identity::set_robust_list, "Binds if made through `syscall`.";
    Emulated [rseq] identity::rseq, "Gives `ENOSYS`, and `__rseq_size` is 0.";
    Emulated [sched_getaffinity sched_getparam sched_getscheduler sched_getattr sched_rr_get_interval getpriority ioprio_get] identity::ask_about_thread, "Take virtual ids.";
    Emulated [getpgid getsid prlimit64 process_vm_readv process_vm_writev migrate_pages move_pages kcmp] identity::ask_about_process, "Take virtual ids.";
    Emulated [capget] privilege::capabilities, "Takes virtual ids.";
    Emulated HOME [prctl] privilege::prctl, "Names are per fiber. Setting anything that belongs to a thread binds.";
    Emulated IN_BURST [clock_gettime clock_getres] cpu_clock::read, "Each fiber has its own CPU clock.";
    Emulated IN_BURST [getrusage] cpu_clock::usage, "A fiber's faults, blocks and switches are counted from its first `RUSAGE_THREAD` on.";
    Emulated [timer_create timer_settime timer_delete] cpu_clock::timer, "A timer that signals a thread, or counts its CPU time, binds that thread.";
    Emulated [rt_sigaction] signal::sigaction, "";
    Emulated IN_BURST [rt_sigprocmask] signal::sigprocmask, "Per fiber.";
    Emulated HOME [rt_sigpending] signal::sigpending, "Per fiber.";
    Emulated [sigaltstack] signal::sigaltstack, "Per fiber.";
    Emulated HOME [tkill tgkill rt_tgsigqueueinfo] signal::to_thread, if signal::is_for_caller, "Take virtual ids.";
    Emulated HOME [kill rt_sigqueueinfo] signal::to_process, "Take virtual ids.";
    Emulated FD HOME [pidfd_send_signal] signal::to_process, "";
    Emulated HOME [setuid setgid setreuid setregid setresuid setresgid setgroups] privilege::set_ids, "Repeated on every kernel thread. Binds if made through `syscall`.";
    Emulated [socket socketpair (pipe) pipe2 (eventfd) eventfd2 timerfd_create (epoll_create) epoll_create1 (inotify_init) inotify_init1] descriptor::create, "";
    Emulated BATCHED IN_BURST [(open) openat openat2 (creat)] proc_files::open, "Each thread has its own `stat`, `status`, `comm` and `schedstat` under `/proc`. Files that only a kernel thread has, such as `wchan` and `attr`, bind it. Later threads inherit a label that is written under `attr`.";
    Emulated [(access) (readlink)] proc_files::inspect, "Find a fiber's directory under `/proc`.";
    Emulated FD [faccessat faccessat2 readlinkat] proc_files::inspect, "As `access`.";
    Emulated [chdir] proc_files::change_directory, "As `access`.";
    Emulated FD [fchdir] proc_files::change_directory, "";
    Emulated BATCHED IN_BURST [(stat) (lstat)] proc_files::stat, "As `access`. The links of `/proc/self/task` count the program's threads.";
    Emulated FD BATCHED IN_BURST [fstat newfstatat statx] proc_files::stat, "As `stat`.";
    Emulated FD [getdents64 (getdents)] proc_files::list, "`/proc/self/task` lists the program's threads. `/proc/self/fd` leaves out the runtime's descriptors.";
    Emulated FD IN_BURST [lseek] proc_files::seek, "";
    Emulated FD BATCHED [close] descriptor::close, "A call that is blocked on the descriptor goes on.";
    Emulated [close_range] descriptor::close_range, "Spares the runtime's descriptors.";
    Emulated FD [dup (dup2) dup3] descriptor::dup, "The runtime's descriptors move out of the way.";
    Emulated FD [pidfd_getfd] descriptor::take_from_process, "";
    Emulated FD [fcntl] descriptor::fcntl, "Waiting for a lock is slow. A thread that becomes a file's owner is bound, as by a lease, `F_NOTIFY`, or `O_ASYNC` on a device.";
    Emulated FD [ioctl] descriptor::ioctl, "";
    Emulated FD BATCHED [shutdown] socket::shutdown, "";
    Emulated FD [setsockopt] socket::setsockopt, "";
    Emulated FD FD_2 [epoll_ctl] poll::epoll_ctl, "";

    Slow FD [fsync fdatasync syncfs sync_file_range fallocate readahead flock mq_timedsend mq_timedreceive] forward, "";
    Slow FD FD_2 SIGPIPE [copy_file_range splice] forward, "";
    Slow FD FD_1 SIGPIPE [tee] forward, "";
    Slow FD SIGPIPE [vmsplice] forward, "";
    Slow FD IN_BURST [pread64 preadv] transfer::read_in_kernel, if transfer::is_long, "For 1 MiB or more.";
    Slow FD [pwrite64 pwritev] forward, if transfer::is_long, "As `pread64`.";
    Slow [sync msync msgsnd msgrcv semop semtimedop io_getevents io_pgetevents] forward, "";
    Slow [futex_wait futex_waitv] futex::wait_in_kernel, "";
    Slow [wait4 waitid] process::wait, if process::may_hang, "Unless `WNOHANG` is given.";

    Binds [rt_sigtimedwait] signal::sigtimedwait, "";
    Binds [(signalfd) signalfd4] signal::signalfd, "";
    Binds [execve execveat] process::exec, "";
    Binds [get_robust_list perf_event_open] identity::need_kernel_thread, if identity::names_caller, "Binds the thread that is named.";
    Binds [pidfd_open] identity::need_kernel_thread, if identity::names_caller_by_id, "As `perf_event_open`.";
    Binds [ptrace] forward, "";
    Binds [io_uring_setup] ring::set_up, "";
    Binds FD [io_uring_enter] ring::enter, "Calls on a descriptor that a ring closes or changes are slow. So are all that wait, if eastio cannot read a ring: one that was made before the first thread, is polled by the kernel, or is named by its registered number.";
    Binds FD [io_uring_register] ring::register, "";

    Diverges [sched_setaffinity sched_setparam sched_setscheduler sched_setattr setpriority ioprio_set] privilege::place_thread, if privilege::changes_caller, "It is the thread that is named that diverges, unless it has that setting already.";
    Diverges [capset] privilege::capabilities, "";
    Diverges [seccomp landlock_restrict_self lsm_set_self_attr setfsuid setfsgid keyctl add_key request_key set_mempolicy (iopl) (ioperm) (modify_ldt) personality (arch_prctl)] forward, if privilege::sets_something, "";
    Diverges [unshare setns] privilege::unshare, "";

    Passes FD [fstatfs ftruncate fchmod fchown fadvise64 getsockopt getsockname getpeername bind listen timerfd_settime timerfd_gettime] forward, "";
    Passes FD [fsetxattr fgetxattr flistxattr fremovexattr setxattrat getxattrat listxattrat removexattrat file_getattr file_setattr mkdirat mknodat fchownat (futimesat) unlinkat fchmodat fchmodat2 utimensat name_to_handle_at open_by_handle_at cachestat quotactl_fd finit_module] forward, "";
    Passes FD [inotify_add_watch inotify_rm_watch fanotify_mark mq_notify mq_getsetattr process_madvise process_mrelease landlock_add_rule open_tree open_tree_attr fsconfig fsmount fspick mount_setattr] forward, "";
    Passes FD FD_2 [renameat renameat2 linkat move_mount] forward, "";
    Passes FD_1 [symlinkat] forward, "";
    Passes [getrandom syslog] forward, "";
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
    calls!(truncate getcwd umask statfs chroot pivot_root mount umount2 statmount listmount quotactl acct swapon swapoff),
    calls!(setxattr lsetxattr getxattr lgetxattr listxattr llistxattr removexattr lremovexattr),
    // New descriptors, whose kind is asked at their first use.
    calls!(memfd_create memfd_secret userfaultfd fanotify_init mq_open fsopen bpf landlock_create_ruleset),
    // What belongs to the process, or is the same on all kernel threads that a fiber can run on.
    calls!(getpid getppid setpgid setsid getuid getgid geteuid getegid getresuid getresgid getgroups getrlimit setrlimit times getcpu lsm_get_self_attr),
    calls!(getitimer setitimer timer_gettime timer_getoverrun semget semctl msgget msgctl mq_unlink io_setup io_destroy io_submit io_cancel),
    // The system.
    calls!(uname sysinfo gettimeofday settimeofday clock_settime adjtimex clock_adjtime sched_get_priority_max sched_get_priority_min sethostname setdomainname vhangup reboot init_module delete_module kexec_load kexec_file_load lsm_list_modules),
    // These belong to the kernel's own frames.
    calls!(rt_sigreturn restart_syscall),
    // Linux no longer has these.
    calls!(nfsservctl lookup_dcookie),
    crate::arch::calls::UNTOUCHED,
];

const SIZE: usize = 512;

static SERVERS: [Option<Server>; SIZE] = {
    let mut servers = [None; SIZE];
    let mut row = 0;
    while row < ROWS.len() {
        let mut index = 0;
        while index < ROWS[row].calls.len() {
            if let Some(call) = ROWS[row].calls[index] {
                assert!(servers[call.id() as usize].is_none(), "a call has two rows");
                servers[call.id() as usize] = Some(ROWS[row].serve);
            }
            index += 1;
        }
        row += 1;
    }
    servers
};

#[inline]
fn server(number: usize) -> Option<Server> {
    *SERVERS.get(number)?
}

pub fn has_row(number: usize) -> bool {
    server(number).is_some()
}

/// Serves the call in `frame` and puts the result there, unless it is interrupted.
#[inline(always)]
pub(crate) fn serve(frame: &mut Frame, fiber: Current) -> Option<Restart> {
    const UNKNOWN: Row = row!(Passes [] forward, "");
    server(frame.registers.syscall_number()).unwrap_or(UNKNOWN.serve)(frame, fiber)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_known_call_is_classified_once() {
        for call in (0..SIZE).filter_map(Sysno::new) {
            let untouched = UNTOUCHED.iter().copied().flatten().filter(|&&other| other == call).count();
            assert_eq!(untouched + usize::from(has_row(call.id() as usize)), 1, "{call}");
        }
        assert!((Sysno::last().id() as usize) < SIZE);
    }
}
