// When cancellation acts, and what it leaves behind.
#include "handlers.h"

static pthread_mutex_t mutex = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
static atomic_int progress;
static Pair pair;

static void cancel(pthread_t thread) {
    CHECK_EQ(pthread_cancel(thread), 0);
    CHECK_EQ(join(thread), PTHREAD_CANCELED);
}

static void unlock(void *locked) {
    sleep_ms(0); // A clean-up handler may block.
    CHECK_EQ(pthread_mutex_unlock(locked), 0);
    progress++;
}

static void *wait_on_condition(void *unused) {
    pthread_mutex_lock(&mutex);
    pthread_cleanup_push(unlock, &mutex);
    for (;;) pthread_cond_wait(&never, &mutex);
    pthread_cleanup_pop(false);
    return unused;
}

TEST(cancelled_condition_waiters_hold_the_mutex) {
    pthread_t *threads = spawn_all(200, wait_on_condition);
    wait_until_blocked();
    check_few_kernel_threads();
    for (int i = 0; i < 200; i++) cancel(threads[i]);
    CHECK_EQ(progress, 200);
    CHECK_EQ(pthread_cond_destroy(&never), 0);
}

static void *read_uncancellably(void *unused) {
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
    progress = get_byte(pair.in);
    pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, NULL);
    return block_for_ever(unused);
}

TEST(a_request_waits_while_cancellation_is_disabled) {
    pair = pipe_pair();
    pthread_t thread = spawn(read_uncancellably, NULL);
    wait_until_blocked();
    pthread_cancel(thread);
    wait_until_blocked();
    put_byte(pair.out, 'x');
    CHECK_EQ(join(thread), PTHREAD_CANCELED);
    CHECK_EQ(progress, 'x');
}

static void *lock_then_block(void *unused) {
    progress = pthread_mutex_lock(&mutex) == 0;
    return block_for_ever(unused);
}

TEST(a_mutex_wait_is_no_cancellation_point) {
    pthread_mutex_lock(&mutex);
    pthread_t thread = spawn(lock_then_block, NULL);
    wait_until_blocked();
    pthread_cancel(thread);
    wait_until_blocked();
    pthread_mutex_unlock(&mutex);
    CHECK_EQ(join(thread), PTHREAD_CANCELED);
    CHECK(progress);
}

static void *compute_for_ever(void *unused) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, NULL);
    pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL);
    for (progress = 1;;) {}
    return unused;
}

TEST_ON_EACH_THREAD(asynchronous_cancellation_stops_a_computation) {
    for (int i = 0; i < 5; i++) {
        progress = 0;
        pthread_t thread = spawn(compute_for_ever, NULL);
        while (!progress) sched_yield();
        cancel(thread);
    }
    check_runtime_works();
}

TEST(cancelling_races_with_starting_and_parking) {
    for (int i = 0; i < 500; i++) {
        pthread_t thread = spawn(block_for_ever, NULL);
        for (int turns = i % 3; turns > 0; turns--) sched_yield();
        cancel(thread);
    }
    check_few_kernel_threads();
}

static void *join_thread(void *thread) { return AS_POINTER(join((pthread_t)thread)); }

TEST(a_cancelled_joiner_leaves_its_target_joinable) {
    pthread_t target = spawn(block_for_ever, NULL), joiner = spawn(join_thread, (void *)target);
    wait_until_blocked();
    cancel(joiner);
    cancel(target);
}

static void *accept_one(void *server) { return AS_POINTER(MUST(accept(AS_INT(server), NULL, NULL))); }

TEST(the_next_acceptor_takes_over_from_a_cancelled_one) {
    int server = listener(AF_INET, 1);
    pthread_t first = spawn(accept_one, AS_POINTER(server));
    wait_until_blocked();
    pthread_t second = spawn(accept_one, AS_POINTER(server));
    wait_until_blocked();
    cancel(first);
    put_byte(client_of(server), 'x');
    CHECK_EQ(get_byte(join(second)), 'x');
}

static void *cancel_main_and_exit(void *main_thread) {
    wait_until_blocked();
    cancel((pthread_t)main_thread);
    exit(EXIT_SUCCESS);
}

TEST_ON_EACH_MAIN(the_main_thread_can_be_cancelled) {
    spawn(cancel_main_and_exit, (void *)pthread_self());
    FAIL("read gave %d", get_byte(pipe_pair().in));
}
