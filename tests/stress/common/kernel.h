// The true state of a descriptor or a thread. These calls bypass glibc, and so the library under test.
#pragma once

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "../../../c-tests/support/direct_call.h"

namespace kernel {

inline long call(long number, long a, long b, long c, long d = 0, long e = 0) {
    return direct_call5(number, a, b, c, d, e);
}

// Like poll, this also counts an error or a hang-up.
inline bool ready(int fd, short events) {
    pollfd entry = {fd, events, 0};
    while (call(SYS_poll, long(&entry), 1, 0) < 0) {
    }
    return entry.revents;
}

inline int queue_length(int fd, long request) {
    int bytes = 0;
    call(SYS_ioctl, fd, request, long(&bytes));
    return bytes;
}

// Whether a read with nothing to read would wait without limit.
inline bool waits_for_ever(int fd) {
    timeval limit = {};
    socklen_t size = sizeof limit;
    call(SYS_getsockopt, fd, SOL_SOCKET, SO_RCVTIMEO, long(&limit), long(&size));
    return !(call(SYS_fcntl, fd, F_GETFL, 0) & O_NONBLOCK) && !limit.tv_sec && !limit.tv_usec;
}

inline long thread_id() { return call(SYS_gettid, 0, 0, 0); }

inline long thread_count() {
    struct stat tasks = {};
    call(SYS_newfstatat, AT_FDCWD, long("/proc/self/task"), long(&tasks));
    return long(tasks.st_nlink) - 2;
}

inline bool blocks(int signal) {
    unsigned long mask = 0;
    call(SYS_rt_sigprocmask, SIG_BLOCK, 0, long(&mask), sizeof mask);
    return mask >> (signal - 1) & 1;
}

}  // namespace kernel
