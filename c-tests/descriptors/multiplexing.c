// What poll, select, epoll and their variants have in common.
#include "blocked.h"
#include <limits.h>
#include <sys/epoll.h>

enum { POLL, PPOLL, SELECT, PSELECT, EPOLL_WAIT, EPOLL_PWAIT, EPOLL_PWAIT2, CALLS };
enum { CROWD = 200, SYS_EPOLL_PWAIT2 = 441 };
static Pair pair;
static int epoll, current_call;

// Waits for pair.in. A negative `ms` is no timeout, and INT_MAX the longest that the call takes.
static int wait_by(int call, int ms) {
    struct pollfd wanted = {pair.in, POLLIN, 0};
    struct timespec exact = ms == INT_MAX ? (struct timespec){LONG_MAX, 0} : timespec_of(ms * MS);
    struct timespec *timeout = ms < 0 ? NULL : &exact;
    struct timeval coarse = {exact.tv_sec, exact.tv_nsec / 1000};
    struct epoll_event event;
    sigset_t mask;
    sigfillset(&mask);
    fd_set set;
    FD_ZERO(&set);
    FD_SET(pair.in, &set);
    switch (call) {
    case POLL: return poll(&wanted, 1, ms);
    case PPOLL: return ppoll(&wanted, 1, timeout, &mask);
    case SELECT: return select(pair.in + 1, &set, NULL, NULL, timeout ? &coarse : NULL);
    case PSELECT: return pselect(pair.in + 1, &set, NULL, NULL, timeout, &mask);
    case EPOLL_WAIT: return epoll_wait(epoll, &event, 1, ms);
    case EPOLL_PWAIT: return epoll_pwait(epoll, &event, 1, ms, &mask);
    default: return syscall(SYS_EPOLL_PWAIT2, epoll, &event, 1, timeout, NULL, 0);
    }
}

static void with_each_call(Pair watched, void (*check)(int call)) {
    pair = watched;
    epoll = MUST(epoll_create1(0));
    MUST(epoll_ctl(epoll, EPOLL_CTL_ADD, pair.in, &(struct epoll_event){.events = EPOLLIN}));
    int calls = wait_by(EPOLL_PWAIT2, 0) < 0 ? EPOLL_PWAIT2 : CALLS; // It came with Linux 5.11.
    for (current_call = 0; current_call < calls; current_call++) check(current_call);
}

static void wake_after_long_timeouts(int call) {
    Blocked *endless = BLOCK(wait_by, call, -1), *huge = BLOCK(wait_by, call, INT_MAX);
    put_byte(pair.out, 1);
    CHECK_EQ(finish(endless), 1);
    CHECK_EQ(finish(huge), 1);
    CHECK_EQ(wait_by(call, -1), 1); // Level-triggered: the byte is still there.
    get_byte(pair.in);
}

TEST(huge_and_infinite_timeouts) {
    Pair pairs[] = {tcp_pair(), udp_pair(), unix_pair(SOCK_STREAM), pipe_pair(), fifo_pair()};
    for (int i = 0; i < COUNT(pairs); i++) with_each_call(pairs[i], wake_after_long_timeouts);
}

static void time_out_then_get_data(int call) {
    CHECK_EQ(wait_by(call, 0), 0);
    int64_t start = now_ns();
    CHECK_EQ(wait_by(call, 5), 0);
    CHECK_OP(now_ns() - start, >=, 5 * MS);
    put_byte(pair.out, 1);
    sleep_ms(5);
    CHECK_OP(now_ns() - start, >=, 10 * MS);
    CHECK_EQ(wait_by(call, 0), 1);
    get_byte(pair.in);
}

TEST(data_after_a_timeout_disturbs_nothing) { with_each_call(unix_pair(SOCK_STREAM), time_out_then_get_data); }

static void *wait_in_crowd(void *unused __attribute__((unused))) { return AS_POINTER(wait_by(current_call, -1)); }

static void wake_a_crowd(int call) {
    pthread_t *threads = spawn_all(CROWD, wait_in_crowd);
    wait_until_blocked();
    if (on_fibers() && kernel_thread_count() > CROWD / 2) FAIL("call %d holds a kernel thread", call);
    put_byte(pair.out, 1);
    CHECK_EQ(join_all(threads, CROWD), CROWD);
    get_byte(pair.in);
}

TEST(one_byte_wakes_hundreds) { with_each_call(pipe_pair(), wake_a_crowd); }
