// Waiting for signals: temporary masks, sigwait and signalfd.
#include "handlers.h"
#include <sys/epoll.h>
#include <sys/signalfd.h>

static int in_ppoll(const sigset_t *mask) { return ppoll(NULL, 0, NULL, mask); }
static int in_pselect(const sigset_t *mask) { return pselect(0, NULL, NULL, NULL, NULL, mask); }
static int in_epoll(const sigset_t *mask) { return epoll_pwait(epoll_create1(0), &(struct epoll_event){0}, 1, -1, mask); }

HANDLER(expect_temporary_mask) {
    CHECK(is_blocked(SIGUSR2));
    CHECK(!sigismember(&((ucontext_t *)context)->uc_sigmask, SIGUSR2));
    record(number, info, context);
}

static void check_temporary_mask(int (*wait_with)(const sigset_t *)) {
    handle(SIGUSR1, SA_RESTART, expect_temporary_mask);
    block(SIGUSR1);
    MUST(raise(SIGUSR1));
    CHECK_ERRNO(wait_with(ONLY(SIGUSR2)), EINTR);
    CHECK_EQ(caught_here, 1);
    pthread_t sender = signal_next_wait();
    CHECK_ERRNO(wait_with(ONLY(SIGUSR2)), EINTR);
    CHECK_EQ(caught_here, 2);
    CHECK(is_blocked(SIGUSR1) && !is_blocked(SIGUSR2));
    join(sender);
}

TEST_ON_EACH_THREAD(ppoll_swaps_the_mask) { check_temporary_mask(in_ppoll); }
TEST_ON_EACH_THREAD(pselect_swaps_the_mask) { check_temporary_mask(in_pselect); }
TEST_ON_EACH_THREAD(epoll_pwait_swaps_the_mask) { check_temporary_mask(in_epoll); }
TEST_ON_EACH_THREAD(sigsuspend_swaps_the_mask) { check_temporary_mask(sigsuspend); }

TEST_ON_EACH_THREAD(a_ready_descriptor_wins_over_a_pending_signal) {
    block(SIGUSR1);
    MUST(raise(SIGUSR1));
    CHECK_EQ(ppoll(&(struct pollfd){pipe_pair().out, POLLOUT, 0}, 1, NULL, ONLY(0)), 1);
    CHECK(is_pending(SIGUSR1));
}

TEST_ON_EACH_THREAD(sigtimedwait_takes_a_signal_or_times_out) {
    block(SIGUSR1);
    CHECK_ERRNO(sigtimedwait(ONLY(SIGUSR1), NULL, &(struct timespec){0, MS}), EAGAIN);
    pthread_t sender = signal_next_wait();
    siginfo_t info;
    CHECK_EQ(sigwaitinfo(ONLY(SIGUSR1), &info), SIGUSR1);
    CHECK(info.si_pid == getpid() && !is_pending(SIGUSR1));
    join(sender);
}

// Thread routines that wait for SIGUSR1 and give its number.
static void *by_sigwait(void *unused) {
    expect_fiber(unused);
    return AS_POINTER(sigwaitinfo(ONLY(SIGUSR1), NULL));
}

static void *read_signal(int fd) {
    struct signalfd_siginfo info;
    CHECK_EQ(read(fd, &info, sizeof info), sizeof info);
    return AS_POINTER(info.ssi_signo);
}

static void *by_signalfd(void *fd) { return read_signal(AS_INT(fd)); }

static void *by_polling_signalfd(void *fd) {
    CHECK_EQ(poll(&(struct pollfd){AS_INT(fd), POLLIN, 0}, 1, -1), 1);
    return by_signalfd(fd);
}

static void *by_epolling_signalfd(void *fd) {
    int epoll = MUST(epoll_create1(0));
    struct epoll_event event = {.events = EPOLLIN};
    MUST(epoll_ctl(epoll, EPOLL_CTL_ADD, AS_INT(fd), &event));
    CHECK_EQ(epoll_wait(epoll, &event, 1, -1), 1);
    return by_signalfd(fd);
}

static void *by_ppoll(void *unused) {
    (void)unused;
    CHECK_ERRNO(in_ppoll(ONLY(0)), EINTR);
    return AS_POINTER(last_caught.si_signo);
}

static void check_signal_thread(Routine waiter) {
    handle(SIGUSR1, 0, record);
    block(SIGUSR1);
    void *fd = AS_POINTER(MUST(signalfd(-1, ONLY(SIGUSR1), 0)));
    pthread_t thread = spawn(waiter, fd);
    pid_t sender = signal_from_child(SIGUSR1);
    CHECK_EQ(join(thread), SIGUSR1);
    // A SIGCHLD that came while pthread_create blocks signals would interrupt the next waiter.
    CHECK_EQ(wait_for(sender), 0);
    thread = spawn(waiter, fd);
    signal_when_blocked((void *)thread);
    CHECK_EQ(join(thread), SIGUSR1);
    check_runtime_works();
}

TEST_ON_EACH_MAIN(a_signal_thread_uses_sigwait) { check_signal_thread(by_sigwait); }
TEST_ON_EACH_MAIN(a_signal_thread_reads_a_signalfd) { check_signal_thread(by_signalfd); }
TEST_ON_EACH_MAIN(a_signal_thread_polls_a_signalfd) { check_signal_thread(by_polling_signalfd); }
TEST_ON_EACH_MAIN(a_signal_thread_epolls_a_signalfd) { check_signal_thread(by_epolling_signalfd); }
TEST_ON_EACH_MAIN(a_signal_thread_uses_ppoll) { check_signal_thread(by_ppoll); }

TEST_ON_EACH_THREAD(a_signalfd_shows_what_was_already_pending) {
    block(SIGUSR1);
    MUST(raise(SIGUSR1));
    int fd = MUST(signalfd(-1, ONLY(SIGUSR1), SFD_NONBLOCK));
    CHECK_EQ(read_signal(fd), SIGUSR1);
    CHECK_ERRNO(read(fd, &(struct signalfd_siginfo){0}, sizeof(struct signalfd_siginfo)), EAGAIN);
}
