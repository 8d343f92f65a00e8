// A signal sent to a thread runs on that thread, whatever it is doing.
#include "handlers.h"

TEST_ON_EACH_THREAD(raise_runs_the_handler_before_it_returns) {
    handle(SIGUSR1, 0, record);
    MUST(raise(SIGUSR1));
    CHECK_EQ(caught_here, 1);
    CHECK_EQ(last_caught.si_code, SI_TKILL);
    CHECK_EQ(last_caught.si_pid, getpid());
    CHECK_EQ(last_caught.si_uid, getuid());
}

static void expect_all_or_none_caught(void) { CHECK_EQ(caught_here, caught_anywhere > 0); }

TEST(each_of_many_parked_threads_takes_its_own) {
    handle(SIGUSR1, 0, record);
    Crowd *crowd = gather(300, expect_all_or_none_caught);
    for (int i = 0; i < crowd->size; i++) send_to(crowd->threads[i], SIGUSR1);
    await_caught_anywhere(crowd->size);
    check_few_kernel_threads();
    dismiss(crowd);
}

TEST(a_thread_that_has_not_run_yet_takes_it) {
    handle(SIGUSR1, 0, record);
    for (int i = 0; i < 20; i++) {
        pthread_t thread = spawn(spin_until_caught, NULL);
        send_to(thread, SIGUSR1);
        CHECK_EQ(join(thread), 1);
    }
}

TEST_ON_EACH_THREAD(a_computing_thread_is_interrupted) {
    handle(SIGUSR1, 0, record);
    sem_t started;
    sem_init(&started, 0, 0);
    pthread_t thread = spawn(spin_until_caught, &started);
    take(&started);
    send_to(thread, SIGUSR1);
    CHECK_EQ(join(thread), 1);
}

static void *signal_thread(void *thread) {
    send_to((pthread_t)thread, SIGUSR1);
    return NULL;
}

TEST_ON_EACH_THREAD(the_creator_is_interrupted_while_it_computes) {
    handle(SIGUSR1, 0, record);
    pthread_t sender = spawn(signal_thread, (void *)pthread_self());
    CHECK_EQ(spin_until_caught(NULL), 1);
    join(sender);
}

static void *yield_until_caught(void *unused) {
    while (!caught_here) sched_yield();
    return unused;
}

TEST(threads_waiting_for_a_turn_take_it) {
    handle(SIGUSR1, 0, record);
    pthread_t *threads = spawn_all(16, yield_until_caught);
    for (int i = 0; i < 16; i++) send_to(threads[i], SIGUSR1);
    join_all(threads, 16);
    CHECK_EQ(caught_anywhere, 16);
}

TEST(every_signal_number_belongs_to_the_program) {
    for (int number = 1; number <= SIGRTMAX; number++) {
        if (number == SIGKILL || number == SIGSTOP || (number > SIGSYS && number < SIGRTMIN)) continue;
        handle(number, 0, record);
        block(number);
        pthread_t thread = spawn(sleep_until_caught, AS_POINTER(number));
        wait_until_blocked();
        send_to(thread, number);
        CHECK_EQ(join(thread), 1);
    }
}

static void *read_uninterrupted(void *fd) {
    block(SIGUSR1);
    struct pollfd readable = {AS_INT(fd), POLLIN, 0};
    CHECK_EQ(poll(&readable, 1, -1), 1);
    return AS_POINTER(is_pending(SIGUSR1));
}

TEST(blocked_and_ignored_signals_interrupt_nothing) {
    handle(SIGUSR1, 0, record);
    signal(SIGUSR2, SIG_IGN);
    Pair pair = pipe_pair();
    pthread_t thread = spawn(read_uninterrupted, AS_POINTER(pair.in));
    wait_until_blocked();
    int quiet[] = {SIGUSR1, SIGUSR2, SIGWINCH, SIGCHLD, SIGURG, SIGCONT, 0};
    for (int i = 0; i < COUNT(quiet); i++) send_to(thread, quiet[i]);
    wait_until_blocked();
    put_byte(pair.out, 'x');
    CHECK_EQ(join(thread), true);
}
