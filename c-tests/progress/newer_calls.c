// Calls that older kernels lack reach parked threads where they exist, and give ENOSYS where they do not.
#include "../identity/callers.h"
#include "blocked.h"
#include "filters.h"
#include "futex.h"
#include <sys/epoll.h>

enum { EPOLL_PWAIT2 = 441, FUTEX2_WAKE = 454, FUTEX2_REQUEUE = 456, PRIVATE_WORD = 2 | FUTEX_PRIVATE_FLAG };
static int word, other;

static long wake(int *address, int count) { return syscall(FUTEX2_WAKE, address, 0xffffffffL, count, PRIVATE_WORD); }

static long requeue(int expected, int wakes, int moves) {
    struct { uint64_t value; int *address; uint32_t flags, reserved; } pair[] = {
        {expected, &word, PRIVATE_WORD, 0},
        {0, &other, PRIVATE_WORD, 0},
    };
    return syscall(FUTEX2_REQUEUE, pair, 0, wakes, moves);
}

TEST(futex_requeue_wakes_and_moves) {
    if (requeue(0, 0, 0) < 0 && errno == ENOSYS) skip("Linux 6.7");
    Blocked *waiters[4];
    for (int i = 0; i < COUNT(waiters); i++) waiters[i] = BLOCK(futex_wait, &word, 0);
    CHECK_ERRNO(requeue(1, 1, 1), EAGAIN);
    CHECK_ERRNO(requeue(0, -1, 1), EINVAL);
    CHECK_EQ(requeue(0, 1, 2), 3);
    CHECK_EQ(wake(&other, 10), 2);
    CHECK_EQ(futex_wake(&word, 10), 1);
    for (int i = 0; i < COUNT(waiters); i++) CHECK_EQ(finish(waiters[i]), 0);
}

// The filter comes before the first thread, so that threads share workers as they would on such a kernel.
static void run_without(int call, Routine routine) {
    filter_call(call, ANY_ARGUMENT, SECCOMP_RET_ERRNO | ENOSYS, 0);
    join(spawn(routine, NULL));
    check_runtime_works();
}

static void *try_epoll_pwait2(void *unused) {
    int set = MUST(epoll_create1(0));
    struct epoll_event event;
    CHECK_ERRNO(syscall(EPOLL_PWAIT2, set, &event, 1, &(struct timespec){0, 0}, NULL, 8), ENOSYS);
    CHECK_ERRNO(syscall(EPOLL_PWAIT2, set, &event, 1, &(struct timespec){0, MS}, NULL, 8), ENOSYS);
    CHECK_EQ(epoll_wait(set, &event, 1, 1), 0);
    CHECK_ERRNO(syscall(EPOLL_PWAIT2, set, &event, 1, NULL, NULL, 8), ENOSYS);
    return expect_fiber(unused);
}

static void *check_waiter_stays(Blocked *waiter) {
    check_still_blocked(waiter);
    CHECK_EQ(futex_wake(&word, 1), 1);
    CHECK_EQ(finish(waiter), 0);
    return expect_fiber(NULL);
}

static void *try_futex_wake(void *unused __attribute__((unused))) {
    Blocked *waiter = BLOCK(futex_wait, &word, 0);
    CHECK_ERRNO(wake(&word, 1), ENOSYS);
    return check_waiter_stays(waiter);
}

static void *try_futex_requeue(void *unused __attribute__((unused))) {
    Blocked *waiter = BLOCK(futex_wait, &word, 0);
    CHECK_ERRNO(requeue(0, 1, 1), ENOSYS);
    return check_waiter_stays(waiter);
}

TEST_ON_MAIN(a_kernel_without_epoll_pwait2) { run_without(EPOLL_PWAIT2, try_epoll_pwait2); }
TEST_ON_MAIN(a_kernel_without_futex_wake) { run_without(FUTEX2_WAKE, try_futex_wake); }
TEST_ON_MAIN(a_kernel_without_futex_requeue) { run_without(FUTEX2_REQUEUE, try_futex_requeue); }
