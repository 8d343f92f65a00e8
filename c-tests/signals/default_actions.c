// Signals with no handler end, stop and continue the whole process.
#include "handlers.h"

static void signal_a_parked_thread(void) {
    pthread_t thread = spawn(block_for_ever, NULL);
    block(SIGTERM);
    wait_until_blocked();
    send_to(thread, SIGTERM);
    join(thread);
}

static void signal_the_process(void) {
    block(SIGTERM);
    pthread_t thread = spawn(sleep_until_caught, AS_POINTER(SIGTERM));
    wait_until_blocked();
    MUST(kill(getpid(), SIGTERM));
    join(thread);
}

static void *abort_with_it_blocked(void *unused) {
    expect_fiber(unused);
    block(SIGABRT);
    handle(SIGABRT, 0, record);
    abort();
}

static void abort_on_a_thread(void) { join(spawn(abort_with_it_blocked, NULL)); }

TEST(a_fatal_signal_to_a_thread_ends_the_process) { CHECK_EQ(wait_for(fork_child(signal_a_parked_thread)), -SIGTERM); }
TEST(one_willing_thread_makes_a_signal_fatal) { CHECK_EQ(wait_for(fork_child(signal_the_process)), -SIGTERM); }
TEST(abort_wins_over_a_mask_and_a_handler) { CHECK_EQ(wait_for(fork_child(abort_on_a_thread)), -SIGABRT); }

static Pair pair;

static void *poll_undisturbed(void *unused) {
    CHECK_EQ(poll(&(struct pollfd){pair.in, POLLIN, 0}, 1, -1), 1);
    return expect_fiber(unused);
}

static void *stop_self(void *unused) {
    MUST(raise(SIGSTOP));
    return unused;
}

static void stop_while_polling(void) {
    pthread_t *pollers = spawn_all(10, poll_undisturbed);
    wait_until_blocked();
    join(spawn(stop_self, NULL));
    put_byte(pair.out, 'x');
    join_all(pollers, 10);
}

TEST(stopping_and_continuing_interrupts_no_poll) {
    pair = pipe_pair();
    pid_t child = fork_child(stop_while_polling);
    int status;
    CHECK_EQ(waitpid(child, &status, WUNTRACED), child);
    CHECK(WIFSTOPPED(status));
    MUST(kill(child, SIGCONT));
    CHECK_EQ(wait_for(child), 0);
}
