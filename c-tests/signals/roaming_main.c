// A main thread that runs on the workers handles a signal before it goes on from a wait that ended after it.
#include "handlers.h"

enum { ROUNDS = 20 };
static pthread_t main_thread;
static pid_t process;
static Pair requests, answers;
static sem_t answered;

static void send_to_thread(void) { send_to(main_thread, SIGUSR1); }
static void send_to_process(void) { MUST(kill(process, SIGUSR1)); }
static void (*send_signal)(void);

// A semaphore that is already posted is taken with no system call, so the main thread must be asleep first.
static void *answer_by_semaphore(void *unused) {
    for (int round = 0; round < ROUNDS; round++) {
        get_byte(requests.in);
        wait_until_blocked();
        send_signal();
        sem_post(&answered);
    }
    return expect_fiber(unused);
}

static void answer_each_by_pipe(void) {
    for (int round = 0; round < ROUNDS; round++) {
        get_byte(requests.in);
        send_signal();
        put_byte(answers.out, 'x');
    }
}

static void *answer_by_pipe(void *unused) { return answer_each_by_pipe(), expect_fiber(unused); }

// The main thread would stay on its own kernel thread if the child were its own.
static void *answer_from_child(void *unused) {
    CHECK_EQ(wait_for(fork_child(answer_each_by_pipe)), 0);
    return unused;
}

static void check_handled_in_time(void (*send)(void), Routine answer) {
    main_thread = pthread_self(), process = getpid(), send_signal = send;
    requests = pipe_pair(), answers = pipe_pair();
    sem_init(&answered, 0, 0);
    handle(SIGUSR1, SA_RESTART, record);
    block(SIGUSR1);
    pthread_t sender = spawn(answer, NULL);
    unblock(SIGUSR1);
    int rounds_away = 0;
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < 150; i++) start_runtime();
        rounds_away += kernel_thread_id() != process;
        put_byte(requests.out, 'x');
        if (answer == answer_by_semaphore) take(&answered);
        else get_byte(answers.in);
        CHECK_EQ(caught_here, round + 1);
    }
    join(sender);
    if (on_fibers()) CHECK_OP(rounds_away, >, 0);
}

TEST_ON_MAIN(pthread_kill_then_a_semaphore) { check_handled_in_time(send_to_thread, answer_by_semaphore); }
TEST_ON_MAIN(pthread_kill_then_a_pipe) { check_handled_in_time(send_to_thread, answer_by_pipe); }
TEST_ON_MAIN(kill_then_a_semaphore) { check_handled_in_time(send_to_process, answer_by_semaphore); }
TEST_ON_MAIN(kill_then_a_pipe) { check_handled_in_time(send_to_process, answer_by_pipe); }
TEST_ON_MAIN(kill_from_another_process_then_a_pipe) { check_handled_in_time(send_to_process, answer_from_child); }
