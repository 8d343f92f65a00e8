// exec keeps the calling thread's mask and pending signals, and a failed one changes nothing.
#include "../signals/handlers.h"

HELPER(expect_callers_signals) {
    for (int number = 1; number <= SIGRTMAX; number++) CHECK_EQ(is_blocked(number), number == SIGUSR1);
    CHECK(is_pending(SIGUSR1));
    CHECK(signal(SIGUSR2, SIG_DFL) == SIG_IGN && signal(SIGSEGV, SIG_DFL) == SIG_IGN);
    CHECK(signal(SIGHUP, SIG_DFL) == SIG_DFL);
    CHECK(thread_id() == getpid() && kernel_thread_count() == 1);
    check_runtime_works();
}

static void set_up_signals(void) {
    gather(100, NULL);
    block(SIGUSR1);
    MUST(raise(SIGUSR1));
    signal(SIGUSR2, SIG_IGN);
    signal(SIGSEGV, SIG_IGN);
    handle(SIGHUP, 0, record);
}

TEST_ON_EACH_THREAD(the_new_program_has_the_callers_signals) {
    set_up_signals();
    exec_self("expect_callers_signals");
}

TEST_ON_EACH_THREAD(a_failed_exec_changes_nothing) {
    set_up_signals();
    CHECK_ERRNO(execl("/no/such/program", "program", NULL), ENOENT);
    CHECK(is_blocked(SIGUSR1) && is_pending(SIGUSR1) && !is_blocked(SIGHUP));
    handle(SIGUSR1, 0, record);
    dismiss(gather(8, NULL));
    unblock(SIGUSR1);
    CHECK(caught_here == 1 && caught_anywhere == 1);
    check_runtime_works();
}

HELPER(expect_blocking_input) {
    CHECK_EQ(fcntl(STDIN_FILENO, F_GETFL) & O_NONBLOCK, 0);
    CHECK_EQ(join(spawn(receive_byte, AS_POINTER(STDIN_FILENO))), 'x');
}

TEST(a_descriptor_in_use_goes_through_exec_as_it_was) {
    Pair pair = tcp_pair();
    MUST(dup2(pair.in, STDIN_FILENO));
    spawn(block_for_ever, NULL);
    CHECK_EQ(poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 1), 0);
    put_byte(pair.out, 'x');
    exec_self("expect_blocking_input");
}
