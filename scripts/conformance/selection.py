"""Which of glibc's tests are taken, and what they need in order to build outside its tree."""

SOURCES = """
    sysdeps/pthread/tst-*.c nptl/tst-*.c nptl/tst-*.cc rt/tst-*.c
    sysdeps/unix/sysv/linux/tst-epoll.c sysdeps/unix/sysv/linux/tst-gettid*.c
    sysdeps/unix/sysv/linux/tst-ppoll.c sysdeps/unix/sysv/linux/tst-scm_rights.c
    sysdeps/unix/sysv/linux/tst-sigtimedwait.c sysdeps/unix/sysv/linux/tst-tgkill.c
    sysdeps/unix/sysv/linux/tst-timerfd.c misc/tst-select.c misc/tst-pselect.c
    posix/tst-nanosleep.c time/tst-clock_nanosleep.c socket/tst-accept4.c
    malloc/tst-malloc-thread-exit.c malloc/tst-malloc-fork-deadlock.c
    stdlib/tst-thread-quick_exit.cc"""
EXCLUDED = {
    "not a test": "*mod *mod[0-9a-f] *aux *-common *-cancel-self-cleanup",
    "static or 32-bit variant": "*-static *-time64",
    "needs glibc's build tree": "*-audit-* *-compat-* *-gdb-* *-oddstack* *-stack4 *-cleanup*4",
    "creates threads without bound": "*-eintr1",
    "real-time priority": "*-mutexpp*",
    "sets a clock": "*-clock2 *-cpuclock2",
    "keeps every core busy for over 10 s": """*-cond1[678] *-create-detached *-mutex10 *-stall
        *-lockloop *-robust-fork *-rwlock-pwn *-rwlock20""",
}
# What glibc's makefiles add for single tests.
FLAGS = {
    "tst-cancelx* tst-cleanupx* tst-oncex*": "-fexceptions",
    "tst-oncey*": "-fno-exceptions -fno-asynchronous-unwind-tables",
    "tst-cleanup2 tst-cleanupx2": "-fno-builtin",
    "tst-execstack": "-Wl,-z,noexecstack",
    "tst-fini1": "-Wl,--no-as-needed -l:tst-fini1mod.so",
    "tst-_res1": "-Wl,--no-as-needed -l:tst-_res1mod1.so -l:tst-_res1mod2.so",
}
ARGUMENTS = {
    "tst-cancel7": ["--command", "exec {}"],
    "tst-cancelx7": ["--command", "exec {}"],
    "tst-exec4": ["{}"],
    "tst-mqueue7": ["--", "{}"],
    "tst-stackguard1": ["--command", "{} --child"],
    "tst-umask1": ["umask.temp"],
}
# Stand-ins for headers that exist only inside glibc's own build.
SHIMS = {
    "prelude.h": """
        #define _GNU_SOURCE 1
        #define attribute_hidden
        #define libc_hidden_proto(...)
        #define IS_IN(module) 0
        #define __set_errno(value) (errno = (value))
        #define TIMEOUTFACTOR 100 /* leaves the time limit to this runner */
        #include <limits.h>""",
    "atomic.h": """
        #define atomic_load_relaxed(p) __atomic_load_n (p, __ATOMIC_RELAXED)
        #define atomic_store_relaxed(p, v) __atomic_store_n (p, v, __ATOMIC_RELAXED)""",
    "allocate_once.h": """
        #include <stdlib.h>
        #define allocate_once(p, allocate, release, arg) (*(p) ?: (*(p) = allocate (arg)))""",
    "shlib-compat.h": "#define TEST_COMPAT(...) 0",
    "pthreaddef.h": "#define TCB_ALIGNMENT 64",
    "config.h": "",
    "descr.h": "",
    "kernel-features.h": "",
}
SUPPORT_PATHS = """SRCDIR OBJDIR OBJDIR_ELF_LDSO INSTDIR LIBDIR BINDIR SBINDIR SLIBDIR
    ROOTSBINDIR COMPLOCALEDIR"""
