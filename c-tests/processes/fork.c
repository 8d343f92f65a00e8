// The child of a fork has one thread, the caller's state, and a runtime of its own.
#include "../signals/handlers.h"

static __thread int mark;

static void expect_callers_state(void) {
    CHECK(mark == 7 && thread_id() == getpid());
    CHECK(is_blocked(SIGUSR1) && !is_pending(SIGUSR1) && !is_blocked(SIGUSR2) && !is_blocked(SIGTERM));
    stack_t stack;
    MUST(sigaltstack(NULL, &stack));
    CHECK_EQ(stack.ss_size, 65536);
    CHECK_EQ(kernel_thread_count(), 1);
    MUST(raise(SIGUSR2));
    MUST(kill(getpid(), SIGUSR2));
    CHECK_EQ(caught_here, 2);
}

TEST_ON_EACH_THREAD(the_child_is_a_lone_copy_of_the_caller) {
    Crowd *crowd = gather(100, NULL);
    mark = 7;
    handle(SIGUSR2, 0, record);
    block(SIGUSR1);
    MUST(raise(SIGUSR1));
    MUST(sigaltstack(&(stack_t){.ss_sp = malloc(65536), .ss_size = 65536}, NULL));
    CHECK_EQ(wait_for(fork_child(expect_callers_state)), 0);
    CHECK(is_pending(SIGUSR1));
    check_few_kernel_threads();
    dismiss(crowd);
}

static int generations = 3;

static void *fork_again(void *unused);

static void use_threads_and_fork(void) {
    check_runtime_works();
    if (--generations > 0) join(spawn(fork_again, NULL));
}

static void *fork_again(void *unused) {
    CHECK_EQ(wait_for(fork_child(use_threads_and_fork)), 0);
    return unused;
}

TEST_ON_EACH_THREAD(each_generation_has_fibers) { fork_again(NULL); }

static Pair pair;

static void feed_parent_and_close(void) {
    check_runtime_works();
    MUST(close(pair.in));
    put_byte(pair.out, 'x');
    check_runtime_works();
}

TEST_ON_EACH_THREAD(the_child_takes_none_of_the_parents_events) {
    pair = tcp_pair();
    for (int i = 0; i < 2; i++) {
        pthread_t reader = spawn(receive_byte, AS_POINTER(pair.in));
        wait_until_blocked();
        CHECK_EQ(wait_for(fork_child(feed_parent_and_close)), 0);
        CHECK_EQ(join(reader), 'x');
    }
}

static void read_on_a_thread(void) { CHECK_EQ(join(spawn(receive_byte, AS_POINTER(pair.in))), 'y'); }

TEST_ON_EACH_THREAD(the_child_waits_on_a_descriptor_that_the_parent_waited_on) {
    pair = tcp_pair();
    CHECK_EQ(poll(&(struct pollfd){pair.in, POLLIN, 0}, 1, 1), 0);
    pid_t child = fork_child(read_on_a_thread);
    wait_until_process_blocked(child);
    put_byte(pair.out, 'y');
    CHECK_EQ(wait_for(child), 0);
}

static void *churn(void *unused) {
    for (;; usleep(10)) start_runtime();
    return unused;
}

TEST(forking_amid_busy_threads_leaves_no_lock_held) {
    spawn_all(4, churn);
    for (int i = 0; i < 50; i++) CHECK_EQ(wait_for(fork_child(start_runtime)), 0);
}

static pid_t forked = -1;
HANDLER(fork_in_handler) { forked = fork(); }

TEST_ON_EACH_THREAD(both_sides_return_from_a_handler_that_forked) {
    handle(SIGUSR1, 0, fork_in_handler);
    signal_next_wait();
    CHECK_ERRNO(read(pipe_pair().in, &(char){0}, 1), EINTR);
    CHECK(!is_blocked(SIGUSR1) && !is_blocked(SIGTERM));
    check_runtime_works();
    if (forked == 0) _exit(5);
    CHECK_EQ(wait_for(forked), 5);
}

static void *fork_and_return(void *unused) {
    pid_t child = MUST(fork());
    return child ? AS_POINTER(wait_for(child)) : unused;
}

TEST(the_child_ends_when_the_forking_thread_returns) { CHECK_EQ(join(spawn(fork_and_return, NULL)), 0); }

static void *become_daemon(void *unused) {
    MUST(daemon(true, true));
    alarm(30); // It has left the process group that the harness ends.
    check_runtime_works();
    put_byte(pair.out, 'd');
    _exit(unused != NULL);
}

static void start_daemon(void) { join(spawn(become_daemon, NULL)); }

TEST(a_daemon_has_fibers) {
    pair = pipe_pair();
    CHECK_EQ(wait_for(fork_child(start_daemon)), 0);
    close(pair.out);
    CHECK_EQ(get_byte(pair.in), 'd');
}
