// No signal is lost, wherever in a call it finds a thread that has a kernel thread of its own.
#include "handlers.h"

static timer_t timer;
static int64_t stop_at;
static volatile bool has_stopped;

// Each signal asks for the next, so one that is lost ends the chain. The delay varies, to move the point of arrival.
static void arm(void) {
    MUST(timer_settime(timer, 0, &(struct itimerspec){.it_value = {0, 10000 + caught_anywhere++ % 64 * 250}}, NULL));
}

HANDLER(arm_again) {
    if (now_ns() < stop_at) arm();
    else has_stopped = true;
}

static void check_chain_survives(void (*work)(void)) {
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGUSR1, ._sigev_un._tid = thread_id()};
    handle(SIGUSR1, SA_RESTART, arm_again);
    MUST(timer_create(CLOCK_MONOTONIC, &event, &timer));
    stop_at = now_ns() + 200 * MS;
    arm();
    while (!has_stopped && now_ns() < stop_at) work();
    AWAIT(has_stopped);
}

// Each of these has the runtime look for signals while the thread's mask is open.
static void fail_to_exec(void) {
    for (int i = 0; i < 100; i++) CHECK_ERRNO(execv("", (char *[]){"", NULL}), ENOENT);
}

static void change_mask_and_block(void) {
    block(SIGUSR2), unblock(SIGUSR2);
    sched_yield();
    start_runtime();
}

TEST_ON_EACH_THREAD(during_failing_execs) { check_chain_survives(fail_to_exec); }
TEST_ON_EACH_THREAD(during_mask_changes_and_joins) { check_chain_survives(change_mask_and_block); }

enum { ROUNDS = 200 };
static sem_t forking;

static void do_nothing(void) {}

static void *fork_then_wait_for_one_signal(void *unused) {
    pid_t child = fork_child(do_nothing);
    sem_post(&forking);
    CHECK_EQ(wait_for(child), 0);
    CHECK_EQ(sigwaitinfo(ONLY(SIGUSR1), NULL), SIGUSR1);
    return expect_fiber(unused);
}

// A thread that has waited for its last child gives its kernel thread up, but not while any signal is pending.
TEST_ON_MAIN(sigwait_after_a_thread_had_to_stay_bound) {
    block(SIGUSR1), block(SIGUSR2);
    MUST(kill(getpid(), SIGUSR2));
    sem_init(&forking, 0, 0);
    for (int round = 0; round < ROUNDS; round++) {
        pthread_t waiter = spawn(fork_then_wait_for_one_signal, NULL);
        take(&forking);
        for (int64_t send_at = now_ns() + round * 2000; now_ns() < send_at;) {} // Sweeps over the end of the wait.
        send_to(waiter, SIGUSR1);
        join(waiter);
    }
    CHECK(is_pending(SIGUSR2));
}
