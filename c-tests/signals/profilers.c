// A CPU timer's signal goes to the thread that is using the time.
#include "handlers.h"
#include <sys/time.h>

enum { SAMPLES = 40, IDLERS = 100 };
static __thread bool is_busy;
static atomic_int samples[2];

HANDLER(sample) { samples[is_busy]++; }

static int timer;
static int signal_of_timer(void) { return timer == ITIMER_PROF ? SIGPROF : SIGVTALRM; }

static void set_timer(int microseconds, bool repeats) {
    MUST(setitimer(timer, &(struct itimerval){{0, repeats * microseconds}, {0, microseconds}}, NULL));
}

static void *compute(void *yields) {
    for (is_busy = true; samples[0] + samples[1] < SAMPLES;) {
        for (volatile int i = 0; i < 5000; i++) {}
        if (yields) sched_yield();
    }
    return expect_fiber(NULL);
}

static void check_busy_threads_are_sampled(int which, bool yields) {
    timer = which;
    Crowd *idlers = gather(IDLERS, NULL);
    handle(signal_of_timer(), SA_RESTART, sample);
    pthread_t busy[] = {spawn(compute, AS_POINTER(yields)), spawn(compute, AS_POINTER(yields))};
    set_timer(2000, true);
    join(busy[0]), join(busy[1]);
    set_timer(0, false);
    CHECK_OP(samples[true], >=, SAMPLES * 3 / 4);
    check_few_kernel_threads();
    dismiss(idlers);
}

TEST_ON_EACH_MAIN(threads_that_only_compute) { check_busy_threads_are_sampled(ITIMER_PROF, false); }
TEST_ON_EACH_MAIN(threads_that_take_turns) { check_busy_threads_are_sampled(ITIMER_PROF, true); }
TEST_ON_EACH_MAIN(user_time) { check_busy_threads_are_sampled(ITIMER_VIRTUAL, false); }

static void *compute_until_caught_elsewhere(void *unused) {
    block(SIGPROF);
    set_timer(2000, false);
    while (!caught_anywhere) {}
    CHECK_EQ(caught_here, 0);
    return unused;
}

TEST_ON_MAIN(a_thread_that_blocks_it_leaves_it_to_another) {
    timer = ITIMER_PROF;
    handle(SIGPROF, SA_RESTART, record);
    join(spawn(compute_until_caught_elsewhere, NULL));
    CHECK_EQ(caught_here, 1);
}

static void *compute_until_pending(void *unused) {
    set_timer(2000, false);
    while (!is_pending(SIGPROF)) burn_cpu(1);
    return unused;
}

TEST_ON_MAIN(it_stays_pending_while_every_thread_blocks_it) {
    timer = ITIMER_PROF;
    handle(SIGPROF, 0, record);
    start_runtime();
    block(SIGPROF);
    signal(SIGPROF, SIG_DFL);
    join(spawn(compute_until_pending, NULL));
    CHECK_EQ(sigwaitinfo(ONLY(SIGPROF), NULL), SIGPROF);
}
