// Switching under a stream of signals corrupts nothing, and makes up no signals.
#include "handlers.h"
#include <sys/time.h>

enum { PAIRS = 4, ROUNDS = 2000 };
static Pair links[PAIRS];

static void *play(void *index) {
    unblock(SIGALRM);
    int fd = AS_INT(index) % 2 ? links[AS_INT(index) / 2].in : links[AS_INT(index) / 2].out;
    double sum = 0;
    for (int round = 0; round < ROUNDS; round++) {
        int *boxed = malloc(sizeof *boxed + round);
        *boxed = round;
        CHECK_EQ(write(fd, boxed, sizeof *boxed), sizeof *boxed);
        CHECK_EQ(read(fd, boxed, sizeof *boxed), sizeof *boxed);
        CHECK_EQ(*boxed, round);
        sum += *boxed * 0.5;
        free(boxed);
    }
    CHECK(sum == ROUNDS * (ROUNDS - 1) / 4.0 && !is_blocked(SIGALRM));
    return expect_fiber(NULL);
}

static void play_under_timer(void) {
    for (int i = 0; i < PAIRS; i++) links[i] = unix_pair(SOCK_STREAM);
    handle(SIGALRM, SA_RESTART, record);
    MUST(setitimer(ITIMER_REAL, &(struct itimerval){{0, 100}, {0, 100}}, NULL));
    do join_all(spawn_all(2 * PAIRS, play), 2 * PAIRS);
    while (caught_anywhere < 100);
}

TEST_ON_EACH_MAIN(a_fast_timer_that_main_takes) { play_under_timer(); }
TEST_ON_EACH_MAIN(a_fast_timer_that_only_other_threads_take) { block(SIGALRM), play_under_timer(); }

static sem_t handled;
HANDLER(acknowledge) { sem_post(&handled); }

static void *make_calls(void *unused) {
    for (Pair pair = pipe_pair();; usleep(1)) {
        put_byte(pair.out, 'x');
        sched_yield();
        CHECK_EQ(get_byte(pair.in), 'x');
    }
    return unused;
}

TEST_ON_EACH_THREAD(no_signal_to_a_switching_thread_is_lost_or_repeated) {
    sem_init(&handled, 0, 0);
    handle(SIGRTMIN, SA_RESTART, acknowledge);
    pthread_t *threads = spawn_all(4, make_calls);
    for (int i = 0; i < 400; i++) {
        send_to(threads[i % 4], SIGRTMIN);
        take(&handled);
    }
    CHECK_ERRNO(sem_trywait(&handled), EAGAIN);
}

static void *poll_briefly(void *index) {
    for (int i = 0; i < 20; i++) {
        if (AS_INT(index) < 2) burn_cpu(1);
        CHECK_EQ(poll(NULL, 0, 1), 0);
    }
    return NULL;
}

TEST_ON_EACH_THREAD(without_signals_there_is_no_eintr) {
    pthread_t *threads = spawn_all(100, poll_briefly);
    poll_briefly(NULL);
    join_all(threads, 100);
}
