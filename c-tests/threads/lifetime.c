// Joining, detaching, and how threads and the process end.
#include "blocked.h"
#include <semaphore.h>

static Pair channel;
static pthread_t main_thread;
static sem_t finished;

static void *read_byte(void *unused __attribute__((unused))) { return AS_POINTER(get_byte(channel.in)); }

static void *identity(void *argument) { return argument; }

TEST(try_and_timed_joins) {
    channel = pipe_pair();
    pthread_t thread = spawn(read_byte, NULL);
    void *result;
    CHECK_EQ(pthread_tryjoin_np(thread, &result), EBUSY);
    struct timespec soon = deadline_in(CLOCK_REALTIME, 10 * MS), late = deadline_in(CLOCK_REALTIME, 600000 * MS);
    CHECK_EQ(pthread_timedjoin_np(thread, &result, &soon), ETIMEDOUT);
    CHECK_EQ(pthread_join(pthread_self(), NULL), EDEADLK);
    Blocked *joiner = BLOCK(pthread_timedjoin_np, thread, &result, &late);
    put_byte(channel.out, 9);
    CHECK_EQ(finish(joiner), 0);
    CHECK_EQ(result, 9);
}

static void *join_a_chain(void *depth) {
    if (depth) return AS_POINTER(1 + join(spawn(join_a_chain, AS_POINTER(AS_INT(depth) - 1))));
    wait_until_blocked();
    check_few_kernel_threads();
    return NULL;
}

TEST(joiners_park) { CHECK_EQ(join_a_chain(AS_POINTER(300)), 300); }

static void *create_and_join(void *unused) {
    for (int i = 0; i < 500; i++) CHECK_EQ(join(spawn(identity, AS_POINTER(i))), i);
    return unused;
}

TEST(stacks_are_reused_only_after_their_thread_has_left) { join_all(spawn_all(8, create_and_join), 8); }

static void *post_finished(void *unused) { return sem_post(&finished), unused; }

TEST(detached_threads_free_their_own_stacks) {
    sem_init(&finished, 0, 0);
    for (int batch = 0; batch < 30; batch++) {
        for (int i = 0; i < 100; i++) CHECK_EQ(pthread_detach(spawn(post_finished, NULL)), 0);
        for (int i = 0; i < 100; i++) MUST(sem_wait(&finished));
    }
}

static void say_goodbye(void) { printf("atexit"); }

static void *outlive_main(void *unused) {
    CHECK_EQ(join(main_thread), 3);
    CHECK_EQ(join(spawn(identity, AS_POINTER(4))), 4);
    sleep_ms(1);
    printf("last thread, ");
    return unused;
}

HELPER(main_leaves_first) {
    atexit(say_goodbye);
    main_thread = pthread_self();
    spawn(outlive_main, NULL);
    wait_until_blocked();
    pthread_exit(AS_POINTER(3));
}

TEST_ON_MAIN(the_process_ends_with_its_last_thread) {
    Output output = run_self("main_leaves_first", NULL);
    CHECK_STR(output.err, "");
    CHECK_STR(output.out, "last thread, atexit");
    CHECK_EQ(output.status, 0);
}

static void *exit_by_system_call(void *unused) { return syscall(SYS_exit, 0), unused; }

TEST(a_raw_exit_ends_only_its_thread) {
    for (int i = 0; i < 10; i++) CHECK_EQ(join(spawn(exit_by_system_call, AS_POINTER(1))), 0);
}

static void *pin_then_read(void *unused) {
    cpu_set_t here = {0};
    CPU_SET(sched_getcpu(), &here);
    MUST(sched_setaffinity(0, sizeof here, &here));
    return read_byte(unused);
}

TEST(a_thread_with_its_own_kernel_thread_wakes_its_joiner) {
    channel = pipe_pair();
    Blocked *joiner = BLOCK(join, spawn(pin_then_read, NULL));
    put_byte(channel.out, 6);
    CHECK_EQ(finish(joiner), 6);
}
