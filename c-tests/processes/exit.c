// The process ends when a thread exits it, or when its last thread ends.
#include "../signals/handlers.h"

static Pair report;

static int run(void (*program)(void)) {
    report = pipe_pair();
    int status = wait_for(fork_child(program));
    close(report.out);
    return status;
}

static void report_from_atexit(void) {
    sleep_ms(1);
    put_byte(report.out, 'x');
}

static void *exit_with_three(void *unused) {
    expect_fiber(unused);
    exit(3);
}

static void exit_amid_threads(void) {
    atexit(report_from_atexit);
    gather(100, NULL);
    spawn(spin_until_caught, NULL);
    join(spawn(exit_with_three, NULL));
}

TEST_ON_MAIN(exit_runs_its_handlers_and_ends_every_thread) {
    CHECK_EQ(run(exit_amid_threads), 3);
    CHECK_EQ(get_byte(report.in), 'x');
}

static void *outlive(void *main_thread) {
    CHECK_EQ(join((pthread_t)main_thread), 42);
    handle(SIGUSR1, 0, record);
    MUST(kill(getpid(), SIGUSR1));
    CHECK_EQ(caught_here, 1);
    return expect_fiber(NULL);
}

static void leave_main(void) {
    atexit(report_from_atexit);
    spawn(outlive, (void *)pthread_self());
    pthread_exit(AS_POINTER(42));
}

static void leave_busy_main(void) { make_main_busy(), leave_main(); }
static void leave_main_last(void) { atexit(report_from_atexit), make_main_busy(), pthread_exit(NULL); }

static void check_clean_end(void (*program)(void)) {
    CHECK_EQ(run(program), 0);
    CHECK_EQ(get_byte(report.in), 'x');
}

TEST_ON_MAIN(a_thread_outlives_main) { check_clean_end(leave_main); }
TEST_ON_MAIN(a_thread_outlives_a_busy_main) { check_clean_end(leave_busy_main); }
TEST_ON_MAIN(main_is_the_last_to_leave) { check_clean_end(leave_main_last); }

static void *exit_thread_directly(void *unused) {
    syscall(SYS_exit, 0);
    return unused;
}

static void exit_each_thread_directly(void) {
    join(spawn(exit_thread_directly, NULL));
    spawn(exit_thread_directly, NULL);
    exit_thread_directly(NULL);
}

TEST_ON_MAIN(the_exit_system_call_ends_one_thread_and_the_last_ends_all) { CHECK_EQ(run(exit_each_thread_directly), 0); }
