// Each thread has its own mask and its own pending set.
#include "handlers.h"

static pthread_barrier_t barrier;

static void *keep_own_mask(void *index) {
    int mine = AS_INT(index) % 16;
    block(SIGRTMIN + mine);
    MUST(raise(SIGRTMIN + mine));
    pthread_barrier_wait(&barrier);
    if (index == 0) check_few_kernel_threads();
    pthread_barrier_wait(&barrier);
    for (int i = 0; i < 16; i++) {
        CHECK_EQ(is_blocked(SIGRTMIN + i), i == mine);
        CHECK_EQ(is_pending(SIGRTMIN + i), i == mine);
    }
    return NULL;
}

TEST(masks_and_pending_sets_are_per_thread) {
    pthread_barrier_init(&barrier, NULL, 200);
    join_all(spawn_all(200, keep_own_mask), 200);
}

static void expect_blocked_and_not_pending(void) { CHECK(is_blocked(SIGUSR1) && !is_pending(SIGUSR1)); }

TEST_ON_EACH_THREAD(a_new_thread_inherits_the_mask_and_no_pending_signal) {
    block(SIGUSR1);
    MUST(raise(SIGUSR1));
    dismiss(gather(4, expect_blocked_and_not_pending));
    CHECK(is_pending(SIGUSR1));
}

TEST_ON_EACH_THREAD(unblocking_delivers_a_merged_signal_before_it_returns) {
    handle(SIGUSR1, 0, record);
    block(SIGUSR1);
    for (int i = 0; i < 3; i++) MUST(raise(SIGUSR1));
    sleep_ms(1);
    CHECK_EQ(caught_anywhere, 0);
    unblock(SIGUSR1);
    CHECK_EQ(caught_here, 1);
    CHECK(!is_pending(SIGUSR1));
}

TEST_ON_EACH_THREAD(ignoring_a_signal_discards_it_where_it_is_pending) {
    block(SIGUSR1);
    MUST(raise(SIGUSR1));
    signal(SIGUSR1, SIG_IGN);
    CHECK(!is_pending(SIGUSR1));
    MUST(raise(SIGUSR1)); // A blocked signal is kept even while ignored.
    handle(SIGUSR1, 0, record);
    unblock(SIGUSR1);
    CHECK_EQ(caught_here, 1);
}

TEST(kill_and_stop_cannot_be_blocked_or_caught) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, NULL);
    CHECK(is_blocked(SIGSEGV) && !is_blocked(SIGKILL) && !is_blocked(SIGSTOP));
    CHECK_ERRNO(sigaction(SIGKILL, &(struct sigaction){.sa_handler = SIG_IGN}, NULL), EINVAL);
}

TEST(bad_arguments_get_the_kernels_errors) {
    CHECK_ERRNO(syscall(SYS_rt_sigprocmask, 99, ONLY(0), NULL, 8), EINVAL);
    CHECK_ERRNO(syscall(SYS_rt_sigprocmask, SIG_BLOCK, ONLY(0), NULL, 4), EINVAL);
    CHECK_ERRNO(syscall(SYS_rt_sigprocmask, SIG_BLOCK, 8L, NULL, 8), EFAULT);
    CHECK_ERRNO(syscall(SYS_rt_sigaction, 65, NULL, NULL, 8), EINVAL);
    CHECK_ERRNO(syscall(SYS_rt_sigaction, SIGUSR1, 8L, NULL, 8), EFAULT);
    CHECK_ERRNO(syscall(SYS_tgkill, getpid(), thread_id(), 65), EINVAL);
}

TEST_ON_MAIN(an_action_set_before_the_first_thread_reads_back_and_runs) {
    struct sigaction set = {.sa_sigaction = record, .sa_mask = *ONLY(SIGHUP), .sa_flags = SA_SIGINFO | SA_NODEFER}, got;
    MUST(sigaction(SIGUSR1, &set, NULL));
    block(SIGUSR1);
    pthread_t thread = spawn(sleep_until_caught, AS_POINTER(SIGUSR1));
    MUST(sigaction(SIGUSR1, NULL, &got));
    CHECK(got.sa_sigaction == record && is_blocked(SIGUSR1));
    CHECK_EQ(got.sa_flags & (SA_SIGINFO | SA_NODEFER | SA_ONSTACK | SA_RESTART), set.sa_flags);
    CHECK(sigismember(&got.sa_mask, SIGHUP) && !sigismember(&got.sa_mask, SIGINT));
    MUST(sigaction(SIGSEGV, NULL, &got));
    CHECK(got.sa_handler == SIG_DFL);
    send_to(thread, SIGUSR1);
    CHECK_EQ(join(thread), 1);
    start_runtime();
}

static void *exit_with_a_signal_pending(void *unused) {
    block(SIGUSR1);
    MUST(raise(SIGUSR1));
    return unused;
}

TEST(a_pending_signal_ends_with_its_thread) {
    for (int i = 0; i < 20; i++) join(spawn(exit_with_a_signal_pending, NULL));
    block(SIGUSR1);
    dismiss(gather(20, expect_blocked_and_not_pending));
}
