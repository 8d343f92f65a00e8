//! The system calls that x86-64 has and newer architectures lack.

use raw_syscalls::Sysno;

/// A call's number and arguments.
pub type Request = (Sysno, [usize; 6]);

macro_rules! legacy {
    ($($call:ident)+) => {
        /// Calls that the table names. A port sets those that it lacks to `None`.
        #[allow(non_upper_case_globals, reason = "they read as the kernel's names")]
        pub mod legacy {
            $(pub const $call: Option<super::Sysno> = Some(super::Sysno::$call);)+
        }
    };
}

legacy! {
    poll select epoll_wait pause fork vfork pipe eventfd epoll_create inotify_init signalfd dup2
    open creat stat lstat access readlink getdents futimesat arch_prctl iopl ioperm modify_ldt
}

/// Adds to `syscalls::table::UNTOUCHED`.
pub const UNTOUCHED: &[Sysno] = {
    use Sysno::*;
    &[
        rename,
        mkdir,
        rmdir,
        link,
        unlink,
        symlink,
        chmod,
        chown,
        lchown,
        utime,
        utimes,
        mknod,
        ustat,
        sysfs,
        getpgrp,
        alarm,
        time,
        uretprobe,
        uprobe,
        // Linux no longer has these, or has them only for 32-bit programs.
        uselib,
        _sysctl,
        create_module,
        get_kernel_syms,
        query_module,
        getpmsg,
        putpmsg,
        afs_syscall,
        tuxcall,
        security,
        vserver,
        epoll_ctl_old,
        epoll_wait_old,
        set_thread_area,
        get_thread_area,
    ]
};

// The runtime asks about readiness with the calls that glibc uses, since a seccomp filter allows those.

/// `milliseconds` is -1 for no limit.
#[inline]
pub fn poll(entries: usize, count: usize, milliseconds: isize) -> Request {
    (Sysno::poll, [entries, count, milliseconds as usize, 0, 0, 0])
}

/// `zero_time` is the address of two words that are zero.
pub fn select_at_once(count: usize, [read, write, except]: [usize; 3], zero_time: usize) -> Request {
    (Sysno::select, [count, read, write, except, zero_time, 0])
}

#[inline]
pub fn epoll_wait(set: i32, events: usize, room: usize, milliseconds: isize) -> Request {
    (Sysno::epoll_wait, [set as usize, events, room, milliseconds as usize, 0, 0])
}
