// A library that quietly stays native would pass most other tests.
#include "check.h"

enum { THREADS = 1000 };
static Pair channel;
static pid_t ids[THREADS];

static void *read_one_byte(void *index) {
    ids[AS_INT(index)] = thread_id();
    CHECK_EQ(is_fiber(), on_fibers());
    return AS_POINTER(get_byte(channel.in));
}

static void block_a_thousand_threads(void) {
    channel = tcp_pair();
    pthread_t *threads = spawn_all(THREADS, read_one_byte);
    wait_until_blocked();
    check_few_kernel_threads();
    if (!on_fibers()) CHECK_OP(kernel_thread_count(), >, THREADS);
    for (int i = 0; i < THREADS; i++) put_byte(channel.out, 1);
    CHECK_EQ(join_all(threads, THREADS), THREADS);
    for (int i = 0; i < THREADS; i++)
        for (int j = 0; j < i; j++) CHECK(ids[i] != ids[j]);
}

TEST(threads_made_by_a_thread) { block_a_thousand_threads(); }

TEST_ON_MAIN(threads_made_by_main) {
    block_a_thousand_threads();
    CHECK_EQ(thread_id(), getpid());
}
