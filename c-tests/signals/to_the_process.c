// A signal sent to the process goes, once, to a thread that has it unblocked.
#include "handlers.h"
#include <sys/time.h>

TEST_ON_EACH_MAIN(kill_to_self_runs_the_handler_before_it_returns) {
    handle(SIGUSR1, 0, record);
    Crowd *crowd = gather(4, NULL);
    MUST(kill(getpid(), SIGUSR1));
    CHECK_EQ(caught_here, 1);
    CHECK_EQ(last_caught.si_code, SI_USER);
    dismiss(crowd);
}

TEST_ON_EACH_MAIN(the_main_thread_is_preferred) {
    handle(SIGUSR1, 0, record);
    Crowd *crowd = gather(100, NULL);
    pid_t child = signal_from_child(SIGUSR1);
    CHECK_ERRNO(pause(), EINTR);
    CHECK_EQ(caught_here, 1);
    CHECK_EQ(last_caught.si_pid, child);
    check_few_kernel_threads();
    dismiss(crowd);
}

static void signal_parent(void) { MUST(kill(getppid(), SIGUSR1)); }

TEST_ON_EACH_MAIN(a_child_interrupts_a_computing_main_thread) {
    handle(SIGUSR1, 0, record);
    fork_child(signal_parent);
    CHECK_EQ(spin_until_caught(NULL), 1);
}

static void signal_parents_main_thread(void) { MUST(syscall(SYS_tgkill, getppid(), getppid(), SIGUSR1)); }

TEST_ON_EACH_MAIN(a_child_can_name_the_main_thread) {
    handle(SIGUSR1, 0, record);
    Crowd *crowd = gather(4, NULL);
    block(SIGUSR1);
    CHECK_EQ(wait_for(fork_child(signal_parents_main_thread)), 0);
    make_main_busy();
    CHECK(is_pending(SIGUSR1) && caught_anywhere == 0);
    unblock(SIGUSR1);
    CHECK_EQ(caught_here, 1);
    dismiss(crowd);
}

TEST_ON_EACH_MAIN(the_only_willing_thread_takes_it) {
    handle(SIGUSR1, 0, record);
    block(SIGUSR1);
    Crowd *crowd = gather(100, NULL);
    pthread_t willing = spawn(sleep_until_caught, AS_POINTER(SIGUSR1));
    signal_from_child(SIGUSR1);
    CHECK_EQ(join(willing), 1);
    check_few_kernel_threads();
    dismiss(crowd);
    CHECK_EQ(caught_anywhere, 1);
}

static void *unblock_and_spin(void *started) {
    unblock(SIGUSR1);
    return spin_until_caught(started);
}

TEST_ON_EACH_MAIN(a_computing_thread_takes_it) {
    handle(SIGUSR1, 0, record);
    block(SIGUSR1);
    sem_t started;
    sem_init(&started, 0, 0);
    pthread_t thread = spawn(unblock_and_spin, &started);
    take(&started);
    fork_child(signal_parent);
    CHECK_EQ(join(thread), 1);
}

static void *take_pending_then_own(void *unused) {
    CHECK(is_pending(SIGUSR1));
    unblock(SIGUSR1);
    CHECK_EQ(caught_here, 1);
    MUST(kill(getpid(), SIGUSR1));
    CHECK_EQ(caught_here, 2);
    return expect_fiber(unused);
}

TEST_ON_EACH_MAIN(it_stays_pending_until_a_thread_unblocks_it) {
    handle(SIGUSR1, 0, record);
    block(SIGUSR1);
    MUST(kill(getpid(), SIGUSR1));
    wait_until_blocked();
    join(spawn(take_pending_then_own, NULL));
    CHECK(!is_pending(SIGUSR1));
}

TEST_ON_EACH_MAIN(an_alarm_reaches_the_willing_thread) {
    handle(SIGALRM, 0, record);
    block(SIGALRM);
    pthread_t willing = spawn(sleep_until_caught, AS_POINTER(SIGALRM));
    MUST(setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 5000}}, NULL));
    CHECK_EQ(join(willing), 1);
}

static void exit_with_seven(void) { _exit(7); }

TEST(sigchld_reaches_the_thread_that_forked) {
    handle(SIGCHLD, SA_RESTART, record);
    pid_t child = fork_child(exit_with_seven);
    CHECK_EQ(wait_for(child), 7);
    await_caught_anywhere(1);
    CHECK_EQ(caught_here, 1);
    CHECK_EQ(last_caught.si_pid, child);
    CHECK_EQ(last_caught.si_status, 7);
}

TEST_ON_EACH_MAIN(a_blocked_fatal_signal_ends_nothing) {
    int fatal[] = {SIGTERM, SIGINT, SIGHUP, SIGPIPE, SIGRTMIN};
    for (int i = 0; i < COUNT(fatal); i++) block(fatal[i]);
    Crowd *crowd = gather(4, NULL);
    for (int i = 0; i < COUNT(fatal); i++) MUST(kill(getpid(), fatal[i]));
    check_runtime_works();
    for (int i = 0; i < COUNT(fatal); i++) CHECK(is_pending(fatal[i]));
    dismiss(crowd);
}
