// The mask inside a handler, and the flags that change it.
#include "handlers.h"

HANDLER(expect_masked) {
    CHECK(is_blocked(SIGUSR1) && is_blocked(SIGUSR2) && !is_blocked(SIGHUP));
    MUST(raise(SIGUSR2));
    CHECK_EQ(caught_here, 0);
    block(SIGHUP);
}

TEST_ON_EACH_THREAD(the_handlers_mask_lasts_until_it_returns) {
    handle(SIGUSR2, 0, record);
    struct sigaction action = {.sa_sigaction = expect_masked, .sa_mask = *ONLY(SIGUSR2), .sa_flags = SA_SIGINFO};
    MUST(sigaction(SIGUSR1, &action, NULL));
    MUST(raise(SIGUSR1));
    CHECK_EQ(caught_here, 1);
    CHECK(!is_blocked(SIGUSR1) && !is_blocked(SIGUSR2) && !is_blocked(SIGHUP));
}

static volatile int depth, deepest;

HANDLER(raise_again) {
    record(number, info, context);
    if (++depth > deepest) deepest = depth;
    if (caught_here < 5) MUST(raise(number));
    depth--;
}

static int nesting_with(int flags) {
    handle(SIGUSR1, flags, raise_again);
    MUST(raise(SIGUSR1));
    CHECK_EQ(caught_here, 5);
    return deepest;
}

TEST_ON_EACH_THREAD(a_handler_does_not_nest) { CHECK_EQ(nesting_with(0), 1); }
TEST_ON_EACH_THREAD(nodefer_lets_it_nest) { CHECK_EQ(nesting_with(SA_NODEFER), 5); }

TEST_ON_EACH_THREAD(resethand_runs_it_once) {
    handle(SIGURG, SA_RESETHAND, record);
    MUST(raise(SIGURG));
    MUST(raise(SIGURG));
    CHECK_EQ(caught_here, 1);
    CHECK(signal(SIGURG, SIG_DFL) == SIG_DFL);
}

static void do_nothing(void) {}

TEST(nocldwait_leaves_no_zombie) {
    handle(SIGCHLD, SA_NOCLDWAIT | SA_RESTART, record);
    fork_child(do_nothing);
    CHECK_ERRNO(wait(NULL), ECHILD);
}
