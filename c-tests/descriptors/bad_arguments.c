// Bad descriptors, pointers, lengths and flags get the kernel's errno, without blocking.
// The calls go through syscall(), since the compiler and glibc reject some of them first.
#include "check.h"
#include <limits.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/uio.h>

#define BAD ((void *)8)
#define REFUSED(error, name, ...) CHECK_ERRNO(syscall(SYS_##name, __VA_ARGS__), error)
static char buffer[8];

TEST(descriptors) {
    int missing[] = {-1, 999, INT_MAX, INT_MIN};
    for (int i = 0; i < COUNT(missing); i++) {
        REFUSED(EBADF, read, missing[i], buffer, 1L);
        REFUSED(EBADF, write, missing[i], buffer, 1L);
        REFUSED(EBADF, accept, missing[i], NULL, NULL);
        REFUSED(EBADF, connect, missing[i], buffer, 8);
        REFUSED(EBADF, epoll_wait, missing[i], buffer, 1, -1);
        REFUSED(EBADF, close, missing[i]);
        REFUSED(EBADF, dup, missing[i]);
    }
}

TEST(descriptors_of_the_wrong_kind) {
    Pair pipe = pipe_pair(), fifo = fifo_pair();
    int server = listener(AF_INET, 1);
    REFUSED(EBADF, read, pipe.out, buffer, 1L);
    REFUSED(EBADF, write, pipe.in, buffer, 1L);
    REFUSED(EBADF, read, fifo.out, buffer, 1L);
    REFUSED(EBADF, write, fifo.in, buffer, 1L);
    REFUSED(ENOTSOCK, recvfrom, pipe.in, buffer, 1L, 0, NULL, NULL);
    REFUSED(ENOTSOCK, accept, pipe.in, NULL, NULL);
    REFUSED(EINVAL, epoll_wait, pipe.in, buffer, 1, -1);
    REFUSED(ESPIPE, pread64, pipe.in, buffer, 1L, 0L);
    REFUSED(ESPIPE, preadv2, pipe.in, &(struct iovec){buffer, 1}, 1L, 0L, 0L, 0L);
    REFUSED(ENOTCONN, read, server, buffer, 1L);
    REFUSED(EINVAL, accept, tcp_pair().in, NULL, NULL);
    REFUSED(EOPNOTSUPP, accept, udp_pair().in, NULL, NULL);
    REFUSED(EISDIR, read, open("/", O_RDONLY), buffer, 1L);
}

TEST(the_upper_half_of_a_descriptor_is_ignored) {
    Pair pair = tcp_pair();
    CHECK_EQ(syscall(SYS_write, pair.out | 1L << 32, "x", 1L), 1);
    CHECK_EQ(syscall(SYS_read, pair.in | 1L << 32, buffer, 1L), 1);
}

TEST(pointers_in_transfers) {
    Pair pairs[] = {pipe_pair(), tcp_pair(), unix_pair(SOCK_STREAM)};
    for (int i = 0; i < COUNT(pairs); i++) {
        REFUSED(EFAULT, readv, pairs[i].in, BAD, 1L);
        REFUSED(EFAULT, writev, pairs[i].out, BAD, 1L);
        put_byte(pairs[i].out, 'k');
        REFUSED(EFAULT, read, pairs[i].in, BAD, 1L);
        CHECK_EQ(get_byte(pairs[i].in), 'k');
        REFUSED(EFAULT, write, pairs[i].out, BAD, 1L);
    }
    int fd = tcp_pair().in;
    REFUSED(EFAULT, recvmsg, fd, BAD, MSG_WAITALL);
    REFUSED(EFAULT, sendmsg, fd, BAD, 0);
    REFUSED(EFAULT, sendmsg, fd, &(struct msghdr){.msg_iov = BAD, .msg_iovlen = 1}, 0);
    REFUSED(EFAULT, recvmmsg, fd, BAD, 1, 0, NULL);
    REFUSED(EFAULT, recvmmsg, fd, &(struct mmsghdr){0}, 1, 0, BAD);
    REFUSED(EFAULT, sendmmsg, fd, BAD, 1, 0);
    REFUSED(EFAULT, sendfile, fd, temporary_file(), BAD, 1L);
    REFUSED(EFAULT, connect, fd, BAD, 16);
    REFUSED(EFAULT, setsockopt, fd, SOL_SOCKET, SO_RCVTIMEO, BAD, 16);
}

TEST(pointers_in_waits) {
    int epoll = MUST(epoll_create1(0));
    REFUSED(EFAULT, poll, BAD, 1L, -1);
    REFUSED(EFAULT, ppoll, NULL, 0L, BAD, NULL, 8L);
    REFUSED(EFAULT, ppoll, NULL, 0L, NULL, BAD, 8L);
    REFUSED(EFAULT, select, 1, BAD, NULL, NULL, NULL);
    REFUSED(EFAULT, select, 0, NULL, NULL, NULL, BAD);
    REFUSED(EFAULT, pselect6, 0, NULL, NULL, NULL, NULL, BAD);
    REFUSED(EFAULT, epoll_pwait, epoll, buffer, 1, -1, BAD, 8L);
    MUST(epoll_ctl(epoll, EPOLL_CTL_ADD, pipe_pair().out, &(struct epoll_event){.events = EPOLLOUT}));
    REFUSED(EFAULT, epoll_wait, epoll, BAD, 1, -1);
    static const struct pollfd read_only = {-1, POLLIN, 0};
    REFUSED(EFAULT, poll, &read_only, 1L, 1);
}

TEST(a_write_that_runs_off_its_mapping_is_short) {
    char *page = mmap(NULL, 8192, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    MUST(mprotect(page + 4096, 4096, PROT_NONE));
    CHECK_EQ(write(pipe_pair().out, page, 8192), 4096);
}

TEST(lengths_and_flags) {
    static struct iovec parts[IOV_MAX + 1];
    static char datagram[70000];
    int fd = tcp_pair().in, server = listener(AF_INET, 1);
    REFUSED(EINVAL, readv, fd, parts, IOV_MAX + 1L);
    REFUSED(EINVAL, writev, fd, parts, IOV_MAX + 1L);
    REFUSED(EINVAL, readv, fd, &(struct iovec){buffer, -1}, 1L);
    REFUSED(EFAULT, read, fd, buffer, -1L);
    REFUSED(EMSGSIZE, recvmsg, fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = IOV_MAX + 1}, 0);
    REFUSED(EMSGSIZE, write, udp_pair().out, datagram, sizeof datagram);
    REFUSED(EOPNOTSUPP, preadv2, fd, &(struct iovec){buffer, 1}, 1L, -1L, -1L, 1L << 30);
    REFUSED(EINVAL, accept4, server, NULL, NULL, 1);
    REFUSED(EINVAL, connect, fd, buffer, -1);
    REFUSED(EINVAL, poll, buffer, (long)INT_MAX, -1);
    REFUSED(EINVAL, ppoll, NULL, 0L, &(struct timespec){0, -1}, NULL, 8L);
    REFUSED(EINVAL, ppoll, NULL, 0L, NULL, buffer, 4L);
    REFUSED(EINVAL, select, -1, NULL, NULL, NULL, NULL);
    REFUSED(EINVAL, select, 0, NULL, NULL, NULL, &(struct timeval){-1, 0});
    REFUSED(EBADF, select, 61, &(long){1L << 60}, NULL, NULL, NULL);
    REFUSED(EINVAL, epoll_wait, epoll_create1(0), buffer, 0, -1);
}
