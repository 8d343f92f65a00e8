// futex(2) gives the kernel's counts and errors.
#include "blocked.h"
#include "futex.h"
#include <limits.h>
#include <sys/mman.h>

static int word, other;
static Blocked *waiters[5];

static void block_waiters(void) {
    for (int i = 0; i < COUNT(waiters); i++) waiters[i] = BLOCK(futex_wait, &word, 0);
}

static void finish_waiters(void) {
    for (int i = 0; i < COUNT(waiters); i++) CHECK_EQ(finish(waiters[i]), 0);
}

TEST(wake_counts_and_order) {
    CHECK_EQ(futex_wake(&word, 1), 0);
    block_waiters();
    CHECK_EQ(futex_wake(&other, INT_MAX), 0);
    CHECK_EQ(futex(&word, FUTEX_WAKE, INT_MAX, NULL, NULL, 0), 0); // Shared and private waits are apart.
    CHECK_EQ(futex_wake(&word, 2), 2);
    check_still_blocked(waiters[2]);
    CHECK_EQ(futex_wake(&word, 0), 1); // The kernel wakes one before it looks at the count.
    CHECK_EQ(futex_wake(&word, INT_MAX), 2);
    finish_waiters();
}

TEST(requeue) {
    block_waiters();
    CHECK_ERRNO(futex(&word, FUTEX_CMP_REQUEUE_PRIVATE, 1, AS_POINTER(2), &other, 99), EAGAIN);
    CHECK_ERRNO(futex(&word, FUTEX_CMP_REQUEUE_PRIVATE, -1, AS_POINTER(2), &other, 0), EINVAL);
    CHECK_EQ(futex(&word, FUTEX_CMP_REQUEUE_PRIVATE, 1, AS_POINTER(2), &other, 0), 3);
    CHECK_EQ(futex(&word, FUTEX_REQUEUE_PRIVATE, 0, AS_POINTER(1), &other, 0), 1);
    check_still_blocked(waiters[1]);
    CHECK_EQ(futex_wake(&word, INT_MAX), 1);
    CHECK_EQ(futex_wake(&other, INT_MAX), 3);
    finish_waiters();
}

static void *requeue_the_waiter(void *unused) {
    wait_until_blocked();
    MUST(futex(&word, FUTEX_CMP_REQUEUE_PRIVATE, 0, AS_POINTER(1), &other, 0));
    return unused;
}

TEST(a_requeued_waiter_times_out) {
    pthread_t mover = spawn(requeue_the_waiter, NULL);
    CHECK_ERRNO(futex(&word, FUTEX_WAIT_PRIVATE, 0, &(struct timespec){0, 50 * MS}, NULL, 0), ETIMEDOUT);
    join(mover);
    CHECK_EQ(futex_wake(&other, 1) + futex_wake(&word, 1), 0);
}

TEST(wake_op) {
    block_waiters();
    Blocked *second = BLOCK(futex_wait, &other, 0);
    int add_five_if_five = FUTEX_OP(FUTEX_OP_ADD, 5, FUTEX_OP_CMP_EQ, 5);
    CHECK_EQ(futex(&word, FUTEX_WAKE_OP_PRIVATE, 2, AS_POINTER(1), &other, add_five_if_five), 2);
    CHECK_EQ(other, 5);
    check_still_blocked(second);
    CHECK_EQ(futex(&word, FUTEX_WAKE_OP_PRIVATE, 3, AS_POINTER(1), &other, add_five_if_five), 4);
    CHECK_EQ(other, 10);
    CHECK_EQ(finish(second), 0);
    finish_waiters();
}

TEST(bitsets) {
    Blocked *low = BLOCK(futex, &word, FUTEX_WAIT_BITSET_PRIVATE, 0, NULL, NULL, 1);
    Blocked *high = BLOCK(futex, &word, FUTEX_WAIT_BITSET_PRIVATE, 0, NULL, NULL, 6);
    CHECK_EQ(futex(&word, FUTEX_WAKE_BITSET_PRIVATE, INT_MAX, NULL, NULL, 8), 0);
    CHECK_EQ(futex(&word, FUTEX_WAKE_BITSET_PRIVATE, INT_MAX, NULL, NULL, 2), 1);
    CHECK_EQ(finish(high), 0);
    CHECK_EQ(futex_wake(&word, INT_MAX), 1);
    CHECK_EQ(finish(low), 0);
}

TEST(bad_arguments) {
    CHECK_ERRNO(futex_wait(&word, 1), EAGAIN);
    CHECK_ERRNO(futex_wait((char *)&word + 1, 0), EINVAL);
    CHECK_ERRNO(futex_wake((char *)&word + 1, 1), EINVAL);
    CHECK_ERRNO(futex(&word, FUTEX_WAIT_PRIVATE, 0, &(struct timespec){0, 1000 * MS}, NULL, 0), EINVAL);
    CHECK_ERRNO(futex(&word, FUTEX_WAIT_PRIVATE, 0, &(struct timespec){-1, 0}, NULL, 0), EINVAL);
    CHECK_ERRNO(futex(&word, FUTEX_WAIT_BITSET_PRIVATE, 0, NULL, NULL, 0), EINVAL);
    CHECK_ERRNO(futex(&word, FUTEX_WAKE_BITSET_PRIVATE, 1, NULL, NULL, 0), EINVAL);
    CHECK_ERRNO(futex(&word, FUTEX_WAKE_PRIVATE | FUTEX_CLOCK_REALTIME, 1, NULL, NULL, 0), ENOSYS);
    CHECK_ERRNO(futex(&word, 99 | FUTEX_PRIVATE_FLAG, 0, NULL, NULL, 0), ENOSYS);
}

TEST(bad_pointers) {
    void *forbidden = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK_ERRNO(futex_wait(forbidden, 0), EFAULT);
    CHECK_EQ(futex_wake(forbidden, 1), 0);
    CHECK_ERRNO(futex(&word, FUTEX_WAIT_PRIVATE, 0, forbidden, NULL, 0), EFAULT);
    CHECK_ERRNO(futex(forbidden, FUTEX_CMP_REQUEUE_PRIVATE, 1, NULL, &other, 0), EFAULT);
    CHECK_ERRNO(futex(&word, FUTEX_WAKE_OP_PRIVATE, 1, NULL, forbidden, 0), EFAULT);
}
