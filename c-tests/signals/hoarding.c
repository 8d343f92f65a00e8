// A thread takes a signal for the process only as it enters the handler, so the rest stay for other threads.
#include "handlers.h"

static void handle_both_exclusively(Handler handler) {
    struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO};
    sigfillset(&action.sa_mask);
    MUST(sigaction(SIGUSR1, &action, NULL));
    MUST(sigaction(SIGUSR2, &action, NULL));
}

static void send_both(pid_t process) { MUST(kill(process, SIGUSR1)), MUST(kill(process, SIGUSR2)); }

HANDLER(count_and_stay) {
    expect_fiber(NULL);
    caught_anywhere++;
    block_for_ever(NULL);
}

HANDLER(count_and_exit) {
    expect_fiber(NULL);
    caught_anywhere++;
    pthread_exit(NULL);
}

static void check_both_are_handled(Handler handler) {
    handle_both_exclusively(handler);
    spawn_all(4, block_for_ever);
    block(SIGUSR1), block(SIGUSR2);
    wait_until_blocked();
    CHECK_EQ(wait_for(send_while_stopped(send_both)), 0);
    AWAIT(caught_anywhere == 2);
}

TEST_ON_MAIN(a_handler_that_never_returns) { check_both_are_handled(count_and_stay); }
TEST_ON_MAIN(a_handler_that_ends_its_thread) { check_both_are_handled(count_and_exit); }

static void *open_mask_in_ppoll(void *unused __attribute__((unused))) {
    CHECK_ERRNO(ppoll(NULL, 0, NULL, ONLY(0)), EINTR);
    return expect_fiber(AS_POINTER(caught_here));
}

static void *open_mask_in_sigsuspend(void *unused __attribute__((unused))) {
    CHECK_ERRNO(sigsuspend(ONLY(0)), EINTR);
    return expect_fiber(AS_POINTER(caught_here));
}

// The first handler returns to the thread's own mask, which blocks the second signal.
static void check_one_is_left(Routine open_mask) {
    handle_both_exclusively(record);
    block(SIGUSR1), block(SIGUSR2);
    send_both(getpid());
    CHECK_EQ(join(spawn(open_mask, NULL)), 1);
    CHECK(!is_pending(SIGUSR1) && is_pending(SIGUSR2));
    CHECK_EQ(join(spawn(open_mask, NULL)), 1);
    CHECK(!is_pending(SIGUSR2));
}

TEST_ON_MAIN(the_temporary_mask_of_ppoll) { check_one_is_left(open_mask_in_ppoll); }
TEST_ON_MAIN(the_temporary_mask_of_sigsuspend) { check_one_is_left(open_mask_in_sigsuspend); }
