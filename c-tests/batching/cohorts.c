// Threads whose calls are made back to back each still get their own call's effect, once.
#include "../identity/callers.h"
#include "counters.h"
#include <sys/ioctl.h>

enum { MEMBERS = 48, ENOUGH_CALLS = 3000 };
static atomic_bool is_over;
static pthread_barrier_t all_started;

static pthread_t *start_members(Routine routine) {
    is_over = false;
    pthread_barrier_init(&all_started, NULL, MEMBERS + 1);
    pthread_t *members = spawn_all(MEMBERS, routine);
    pthread_barrier_wait(&all_started);
    return members;
}

static bool has_batched(long since, long calls) {
    return !on_fibers() || runtime_counter("worker_batched_calls") - since >= calls;
}

// Each member calls `step` with a link of its own, until enough calls have been batched.
static void (*step)(Pair link, int round);

static void *repeat_step(void *unused) {
    Pair link = unix_pair(SOCK_STREAM);
    pthread_barrier_wait(&all_started);
    for (int round = 0; round < 50 || !is_over; round++) step(link, round);
    close_pair(link);
    return expect_fiber(unused);
}

static void run_in_cohorts(void (*body)(Pair link, int round), void (*meanwhile)(pthread_t member)) {
    step = body;
    pthread_t *members = start_members(repeat_step);
    for (int turn = 0; turn < MEMBERS || !has_batched(0, ENOUGH_CALLS); turn++, usleep(50))
        if (meanwhile) meanwhile(members[turn % MEMBERS]);
    is_over = true;
    join_all(members, MEMBERS);
}

static void pass_number(Pair link, int round) {
    int got[2];
    CHECK_EQ(write(link.out, &round, sizeof round), sizeof round);
    CHECK_EQ(read(link.in, got, sizeof got), sizeof round);
    CHECK_EQ(got[0], round);
}

TEST(calls_are_batched_several_at_a_time) {
    run_in_cohorts(pass_number, NULL);
    if (on_fibers()) CHECK_OP(runtime_counter("worker_batched_calls"), >, runtime_counter("worker_batches"));
}

static __thread int broken_pipes;

static void count_broken_pipe(int number) { broken_pipes += number == SIGPIPE; }

static void fail_in_own_way(Pair link, int round) {
    if (round == 0) MUST(shutdown(link.in, SHUT_WR));
    int before = broken_pipes, way = (round + link.in / 2) % 3;
    if (way == 0) CHECK_ERRNO(write(link.in, "x", 1), EPIPE);
    if (way == 1) CHECK_ERRNO(syscall(SYS_write, link.out, 8, 1), EFAULT);
    if (way == 2) pass_number(link, round);
    CHECK_EQ(broken_pipes - before, way == 0);
}

TEST(errors_and_their_signals_go_to_the_caller) {
    signal(SIGPIPE, count_broken_pipe);
    run_in_cohorts(fail_in_own_way, NULL);
}

static atomic_int handled;

static void count_signal(int number) { handled += number == SIGUSR1; }

static void signal_and_await_handler(pthread_t member) {
    int before = handled;
    CHECK_EQ(pthread_kill(member, SIGUSR1), 0);
    AWAIT(handled == before + 1);
}

// A call that need not block is never interrupted, even without SA_RESTART.
TEST(a_signal_neither_fails_nor_repeats_a_call) {
    MUST(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = count_signal}, NULL));
    run_in_cohorts(pass_number, signal_and_await_handler);
}

static Pair links[MEMBERS];
static atomic_int written[MEMBERS];

static void *write_until_cancelled(void *index) {
    pthread_barrier_wait(&all_started);
    for (int i = AS_INT(index); write(links[i].out, "x", 1) == 1;) written[i]++;
    return NULL;
}

TEST(a_cancelled_call_was_made_once_or_not_at_all) {
    do {
        for (int i = 0; i < MEMBERS; i++) links[i] = unix_pair(SOCK_STREAM), written[i] = 0;
        pthread_t *members = start_members(write_until_cancelled);
        AWAIT(written[MEMBERS - 1] > 2);
        for (int i = 0; i < MEMBERS; i++) CHECK_EQ(pthread_cancel(members[i]), 0);
        CHECK_EQ(join_all(members, MEMBERS), MEMBERS * (intptr_t)PTHREAD_CANCELED);
        for (int i = 0, bytes; i < MEMBERS; close_pair(links[i++])) {
            MUST(ioctl(links[i].in, FIONREAD, &bytes));
            CHECK(bytes == written[i] || bytes == written[i] + 1);
        }
    } while (!has_batched(0, 100));
}

static int inside;

static void pass_number_alone(Pair link, int round) {
    CHECK_EQ(inside++, 0);
    pass_number(link, round);
    inside--;
}

static void pass_number_under_mutex(Pair link, int round) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    pass_number_alone(link, round);
    pthread_mutex_unlock(&lock);
    pass_number(link, round);
}

TEST(calls_outside_a_lock_are_batched_beside_those_under_it) { run_in_cohorts(pass_number_under_mutex, NULL); }

static pthread_spinlock_t spin_lock;

static void *pass_numbers_under_spin_lock(void *unused) {
    Pair link = unix_pair(SOCK_STREAM);
    for (int round = 0; round < 20; round++) {
        pthread_spin_lock(&spin_lock);
        pass_number_alone(link, round);
        pthread_spin_unlock(&spin_lock);
    }
    return unused;
}

TEST(the_holder_of_a_spin_lock_gets_its_turn) {
    pthread_spin_init(&spin_lock, PTHREAD_PROCESS_PRIVATE);
    join_all(spawn_all(8, pass_numbers_under_spin_lock), 8);
}

static atomic_int finished;

static void *pass_number_or_compute(void *index) {
    Pair link = unix_pair(SOCK_STREAM);
    pthread_barrier_wait(&all_started);
    pass_number(link, 1);
    if (AS_INT(index) % 16 == 5)
        while (finished < MEMBERS - MEMBERS / 16) {}
    else pass_number(link, 2), finished++;
    return NULL;
}

TEST(nobody_is_left_behind_a_member_that_computes) { join_all(start_members(pass_number_or_compute), MEMBERS); }

TEST(a_lone_thread_never_gives_way) {
    Pair link = unix_pair(SOCK_STREAM);
    wait_until_blocked();
    long before = runtime_counter("worker_batches");
    for (int round = 0; round < 2000; round++) pass_number(link, round);
    CHECK_EQ(runtime_counter("worker_batches"), before);
}

HELPER(say_whether_batched) {
    step = pass_number;
    for (int try = 0; try < 20 && !runtime_counter("worker_batches"); try++) {
        pthread_t *members = start_members(repeat_step);
        is_over = true;
        join_all(members, MEMBERS);
    }
    fputs(runtime_counter("worker_batches") ? "yes" : "no", stdout);
}

TEST_ON_MAIN(the_setting_switches_it) {
    const char *settings[] = {"EASTIO_BATCH", "EASTIO_BATCH= On,", "EASTIO_BATCH=off", "EASTIO_BATCH= NO "};
    for (int i = 0; i < COUNT(settings); i++) {
        Output output = run_self("say_whether_batched", (const char *[]){settings[i], "EASTIO_WORKERS=1", NULL});
        CHECK_STR(output.out, i < 2 && on_fibers() ? "yes" : "no");
        CHECK_STR(output.err, "");
    }
}
