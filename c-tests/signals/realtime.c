// Real-time signals queue, in order, with their values.
#include "handlers.h"
#include <sys/resource.h>

enum { QUEUED = 200 };

HANDLER(expect_next_value) {
    CHECK_EQ(info->si_code, SI_QUEUE);
    CHECK_EQ(info->si_value.sival_int, caught_here);
    record(number, info, context);
}

static void *take_all(void *unused) {
    unblock(SIGRTMIN);
    while (caught_here < QUEUED) poll(NULL, 0, 10);
    return expect_fiber(unused);
}

static int queue_to(pthread_t thread, int number, int value) {
    return pthread_sigqueue(thread, number, (union sigval){.sival_int = value});
}

TEST(values_reach_a_thread_in_order) {
    handle(SIGRTMIN, 0, expect_next_value);
    pthread_t thread = spawn(take_all, NULL);
    for (int i = 0; i < QUEUED; i++) CHECK_EQ(queue_to(thread, SIGRTMIN, i), 0);
    join(thread);
    CHECK_EQ(caught_anywhere, QUEUED);
}

TEST_ON_EACH_MAIN(values_sent_to_the_process_arrive_in_order) {
    handle(SIGRTMIN, 0, expect_next_value);
    block(SIGRTMIN);
    pthread_t thread = spawn(take_all, NULL);
    for (int i = 0; i < QUEUED; i++) MUST(sigqueue(getpid(), SIGRTMIN, (union sigval){.sival_int = i}));
    join(thread);
    CHECK_EQ(caught_anywhere, QUEUED);
}

static void *unblock_and_count(void *unused) {
    unblock(SIGRTMIN);
    CHECK_EQ(caught_here, 3);
    return expect_fiber(unused);
}

TEST_ON_EACH_MAIN(a_handler_that_defers_nothing_gets_all_that_the_process_has_queued) {
    handle(SIGRTMIN, SA_NODEFER, record);
    block(SIGRTMIN);
    for (int i = 0; i < 3; i++) MUST(sigqueue(getpid(), SIGRTMIN, (union sigval){.sival_int = i}));
    join(spawn(unblock_and_count, NULL));
}

TEST_ON_EACH_THREAD(unblocking_delivers_the_whole_queue) {
    handle(SIGRTMIN, 0, expect_next_value);
    block(SIGRTMIN);
    for (int i = 0; i < QUEUED; i++) CHECK_EQ(queue_to(pthread_self(), SIGRTMIN, i), 0);
    unblock(SIGRTMIN);
    CHECK_EQ(caught_here, QUEUED);
}

TEST_ON_EACH_THREAD(the_lowest_number_is_taken_first) {
    int order[] = {SIGUSR1, SIGRTMIN, SIGRTMIN + 1, SIGRTMAX};
    sigset_t set = *ONLY(0);
    for (int i = COUNT(order) - 1; i >= 0; i--) {
        sigaddset(&set, order[i]);
        block(order[i]);
        MUST(raise(order[i]));
    }
    for (int i = 0; i < COUNT(order); i++) CHECK_EQ(sigwaitinfo(&set, NULL), order[i]);
}

TEST(the_queue_is_bounded_by_the_limit) {
    MUST(setrlimit(RLIMIT_SIGPENDING, &(struct rlimit){32, 32}));
    block(SIGRTMIN);
    int queued = 0, error;
    while ((error = queue_to(pthread_self(), SIGRTMIN, 0)) == 0) CHECK_OP(++queued, <=, 32);
    CHECK_EQ(error, EAGAIN);
}
