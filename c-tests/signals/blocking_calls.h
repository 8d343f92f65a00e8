// Calls that block for ever, each with what a signal and a cancellation do to it.
#pragma once
#include "handlers.h"
#include <linux/futex.h>
#include <mqueue.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/msg.h>
#include <sys/select.h>
#include <sys/sem.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/timerfd.h>
#include <sys/uio.h>

static char buffer[8192];
static char fifo_path[64];
static int queue_id, semaphore_id, lock_holder;
static struct flock whole_file = {.l_type = F_WRLCK};
#define AN_HOUR (&(struct timespec){3600, 0})

static inline void remove_fifo(void) { unlink(fifo_path); }
static inline void remove_queue(void) { msgctl(queue_id, IPC_RMID, NULL); }
static inline void remove_semaphore(void) { semctl(semaphore_id, 0, IPC_RMID); }

static inline int full(int fd) { return fill(fd), fd; }
static inline int with_timeout(int fd, int name) { return set_timeout(fd, name, 3600 * 1000), fd; }
static inline void sleep_for_ever(void) { block_for_ever(NULL); }
static inline int system_v_queue(void) { return atexit(remove_queue), queue_id = MUST(msgget(IPC_PRIVATE, 0600)); }
static inline int system_v_semaphore(void) { return atexit(remove_semaphore), semaphore_id = MUST(semget(IPC_PRIVATE, 1, 0600)); }

static inline const char *lonely_fifo(void) {
    snprintf(fifo_path, sizeof fifo_path, "/tmp/eastio-test-fifo-%d", getpid());
    MUST(mkfifo(fifo_path, 0600));
    atexit(remove_fifo);
    return fifo_path;
}

static inline int terminal(void) {
    int fd = posix_openpt(O_RDWR | O_NOCTTY);
    if (fd < 0) skip("pseudo-terminals");
    MUST(unlockpt(fd));
    return MUST(open(ptsname(fd), O_RDWR | O_NOCTTY));
}

// A second opening of a file that `lock_holder` has locked in both ways.
static inline int locked_file(void) {
    lock_holder = temporary_file();
    MUST(flock(lock_holder, LOCK_EX));
    MUST(fcntl(lock_holder, F_OFD_SETLK, &whole_file));
    snprintf(buffer, sizeof buffer, "/proc/self/fd/%d", lock_holder);
    return MUST(open(buffer, O_RDWR));
}

static inline int posix_queue(void) {
    snprintf(buffer, sizeof buffer, "/eastio-test-%d", getpid());
    int queue = mq_open(buffer, O_CREAT | O_RDWR, 0600, &(struct mq_attr){.mq_maxmsg = 1, .mq_msgsize = 8});
    if (queue < 0) skip("POSIX message queues");
    mq_unlink(buffer);
    return queue;
}

static inline int crowded_listener(void) {
    int server = listener(AF_UNIX, 0);
    client_of(server);
    return server;
}

static inline sem_t *empty_semaphore(int shared) {
    static sem_t semaphore;
    MUST(sem_init(&semaphore, shared, 0));
    return &semaphore;
}

static inline int sem_wait_an_hour(void) {
    struct timespec deadline = deadline_in(CLOCK_REALTIME, 3600 * 1000 * MS);
    return sem_timedwait(empty_semaphore(false), &deadline);
}

// CALL(name, restarts under SA_RESTART, is a cancellation point, expression)
#define BLOCKING_CALLS(CALL)                                                                       \
    CALL(read_pipe, true, true, read(pipe_pair().in, buffer, 1))                                   \
    CALL(read_fifo, true, true, read(fifo_pair().in, buffer, 1))                                   \
    CALL(read_terminal, true, true, read(terminal(), buffer, 1))                                   \
    CALL(read_eventfd, true, true, read(eventfd(0, 0), buffer, 8))                                 \
    CALL(read_timerfd, true, true, read(timerfd_create(CLOCK_MONOTONIC, 0), buffer, 8))            \
    CALL(read_inotify, true, true, read(inotify_init(), buffer, sizeof buffer))                    \
    CALL(read_signalfd, true, true, read(signalfd(-1, ONLY(SIGHUP), 0), buffer, sizeof buffer))    \
    CALL(readv, true, true, readv(tcp_pair().in, &(struct iovec){buffer, 1}, 1))                   \
    CALL(recv, true, true, recv(udp_pair().in, buffer, 1, 0))                                      \
    CALL(recvmsg, true, true, recvmsg(unix_pair(SOCK_DGRAM).in, &(struct msghdr){0}, 0))           \
    CALL(write, true, true, write(full(pipe_pair().out), buffer, 1))                               \
    CALL(send, true, true, send(full(unix_pair(SOCK_STREAM).out), buffer, 1, 0))                   \
    CALL(accept, true, true, accept(listener(AF_INET, 1), NULL, NULL))                             \
    CALL(connect, true, true, connect_to(socket(AF_UNIX, SOCK_STREAM, 0), crowded_listener()))     \
    CALL(open_fifo, true, true, open(lonely_fifo(), O_RDONLY))                                     \
    CALL(flock, true, false, flock(locked_file(), LOCK_EX))                                        \
    CALL(record_lock, true, true, fcntl(locked_file(), F_SETLKW, &whole_file))                     \
    CALL(waitpid, true, true, waitpid(fork_child(sleep_for_ever), NULL, 0))                        \
    CALL(waitid, true, true, waitid(P_PID, fork_child(sleep_for_ever), &(siginfo_t){0}, WEXITED))  \
    CALL(mq_receive, true, true, mq_receive(posix_queue(), buffer, 8, NULL))                       \
    CALL(sem_wait, true, true, sem_wait(empty_semaphore(false)))                                   \
    CALL(shared_sem_wait, true, true, sem_wait(empty_semaphore(true)))                             \
    CALL(futex, true, false, syscall(SYS_futex, &(int){0}, FUTEX_WAIT_PRIVATE, 0, NULL))           \
    CALL(timed_futex, false, false, syscall(SYS_futex, &(int){0}, FUTEX_WAIT_PRIVATE, 0, AN_HOUR)) \
    CALL(sem_timedwait, false, true, sem_wait_an_hour())                                           \
    CALL(timed_recv, false, true, recv(with_timeout(tcp_pair().in, SO_RCVTIMEO), buffer, 1, 0))    \
    CALL(timed_accept, false, true, accept(with_timeout(listener(AF_INET, 1), SO_RCVTIMEO), NULL, NULL)) \
    CALL(poll, false, true, poll(&(struct pollfd){pipe_pair().in, POLLIN, 0}, 1, -1))              \
    CALL(ppoll, false, true, ppoll(NULL, 0, AN_HOUR, ONLY(SIGHUP)))                                \
    CALL(select, false, true, select(0, NULL, NULL, NULL, NULL))                                   \
    CALL(pselect, false, true, pselect(0, NULL, NULL, NULL, AN_HOUR, NULL))                        \
    CALL(epoll_wait, false, true, epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, -1))   \
    CALL(nanosleep, false, true, nanosleep(AN_HOUR, NULL))                                         \
    CALL(pause, false, true, pause())                                                              \
    CALL(sigsuspend, false, true, sigsuspend(ONLY(SIGHUP)))                                        \
    CALL(sigtimedwait, false, true, sigtimedwait(ONLY(SIGHUP), NULL, AN_HOUR))                     \
    CALL(msgrcv, false, true, msgrcv(system_v_queue(), buffer, 1, 0, 0))                           \
    CALL(semop, false, false, semop(system_v_semaphore(), &(struct sembuf){.sem_op = -1}, 1))
