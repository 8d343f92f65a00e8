// A child belongs to the thread that made it.
#include "../signals/handlers.h"
#include <sys/prctl.h>

static Pair ready;

static void die_with_parent(void) {
    MUST(prctl(PR_SET_PDEATHSIG, SIGUSR1));
    put_byte(ready.out, 'x');
    block_for_ever(NULL);
}

static void *start_dependant(void *unused) {
    (void)unused;
    ready = pipe_pair();
    pid_t child = fork_child(die_with_parent);
    get_byte(ready.in);
    return AS_POINTER(child);
}

TEST(the_death_signal_comes_when_the_forking_thread_ends) {
    CHECK_EQ(wait_for(join(spawn(start_dependant, NULL))), -SIGUSR1);
}

static void *wait_in_kernel(void *child) { return AS_POINTER(waitid(P_PID, AS_INT(child), NULL, WEXITED | WNOWAIT)); }

// The slow calls make spare kernel threads, and the fork may then run on one that later retires.
TEST_ON_EACH_THREAD(the_death_signal_waits_for_the_forking_thread) {
    pid_t awaited = AS_INT(start_dependant(NULL));
    pthread_t waiters[80];
    for (int i = 0; i < COUNT(waiters); i++) waiters[i] = spawn(wait_in_kernel, AS_POINTER(awaited));
    wait_until_blocked();
    pid_t child = AS_INT(start_dependant(NULL));
    MUST(kill(awaited, SIGKILL));
    for (int i = 0; i < COUNT(waiters); i++) CHECK_EQ(join(waiters[i]), 0);
    while (kernel_thread_count() > 16) sleep_ms(10);
    MUST(kill(child, SIGTERM));
    CHECK_EQ(wait_for(child), -SIGTERM);
}

static void *set_death_signal(void *unused) {
    MUST(prctl(PR_SET_PDEATHSIG, SIGTERM));
    int number;
    sleep_ms(1);
    MUST(prctl(PR_GET_PDEATHSIG, &number));
    CHECK_EQ(number, SIGTERM);
    return unused;
}

static void expect_no_death_signal(void) {
    int number;
    MUST(prctl(PR_GET_PDEATHSIG, &number));
    CHECK_EQ(number, 0);
}

TEST_ON_EACH_THREAD(the_death_signal_is_set_per_thread_and_not_inherited) {
    join(spawn(set_death_signal, NULL));
    expect_no_death_signal();
    set_death_signal(NULL);
    dismiss(gather(8, expect_no_death_signal));
}

static void exit_with_seven(void) { _exit(7); }
static void *start_child(void *body) { return AS_POINTER(fork_child(body)); }

TEST_ON_EACH_THREAD(any_thread_may_wait_for_it) { CHECK_EQ(wait_for(join(spawn(start_child, exit_with_seven))), 7); }
