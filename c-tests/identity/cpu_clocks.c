// A thread's CPU clock counts its own running time, and only that.
#include "../signals/handlers.h"
#include <sys/resource.h>
#include <sys/time.h>

// The work must outweigh making a thread, which an emulated processor does many times more slowly.
#define WORK_MS (getenv("EASTIO_TEST_EMULATED") ? 600 : 30)

static void *work(void *unused) {
    burn_cpu(WORK_MS);
    return expect_fiber(unused);
}

static clockid_t clock_of(pthread_t thread) {
    clockid_t clock;
    CHECK_EQ(pthread_getcpuclockid(thread, &clock), 0);
    return clock;
}

static int64_t by_own_clock(void) { return clock_ns(CLOCK_THREAD_CPUTIME_ID); }
static int64_t by_clock_id(void) { return clock_ns(clock_of(pthread_self())); }

static int64_t by_system_call(void) {
    struct timespec time;
    MUST(syscall(SYS_clock_gettime, CLOCK_THREAD_CPUTIME_ID, &time));
    return time.tv_sec * 1000 * MS + time.tv_nsec;
}

static int64_t by_rusage(void) {
    struct rusage usage;
    MUST(getrusage(RUSAGE_THREAD, &usage));
    timeradd(&usage.ru_utime, &usage.ru_stime, &usage.ru_utime);
    return usage.ru_utime.tv_sec * 1000 * MS + usage.ru_utime.tv_usec * 1000;
}

// The margins are half of the work, since getrusage advances in ticks.
static void check_counts_own_time(int64_t (*used)(void)) {
    int64_t start = used();
    join(spawn(work, NULL));
    CHECK_OP(used() - start, <, WORK_MS * MS / 2);
    burn_cpu(WORK_MS);
    CHECK_OP(used() - start, >, WORK_MS * MS / 2);
}

TEST_ON_EACH_THREAD(the_thread_clock) { check_counts_own_time(by_own_clock); }
TEST_ON_EACH_THREAD(the_clock_id) { check_counts_own_time(by_clock_id); }
TEST_ON_EACH_THREAD(the_system_call) { check_counts_own_time(by_system_call); }
TEST_ON_EACH_THREAD(getrusage) { check_counts_own_time(by_rusage); }

static void expect_little_and_rising(void) {
    static __thread int64_t last;
    int64_t used = by_own_clock();
    CHECK(used > last && used < WORK_MS * MS);
    last = used;
}

TEST(it_starts_at_zero_and_reading_it_binds_nothing) {
    join(spawn(work, NULL));
    Crowd *crowd = gather(200, expect_little_and_rising);
    check_few_kernel_threads();
    dismiss(crowd);
}

TEST_ON_EACH_MAIN(the_main_threads_clock_never_goes_back) {
    burn_cpu(10);
    for (int i = 0; i < 600; i++) {
        int64_t before = by_own_clock();
        start_runtime();
        CHECK_OP(by_own_clock(), >=, before);
    }
}

TEST(another_thread_reads_it_running_and_parked) {
    handle(SIGUSR1, 0, record);
    pthread_t running = spawn(spin_until_caught, NULL), parked = spawn(block_for_ever, NULL);
    while (clock_ns(clock_of(running)) < WORK_MS * MS) sleep_ms(1);
    CHECK_OP(clock_ns(clock_of(parked)), <, WORK_MS * MS / 2);
    CHECK_OP(clock_ns(CLOCK_PROCESS_CPUTIME_ID), >=, WORK_MS * MS * 2 / 3);
    MUST(clock_getres(clock_of(parked), &(struct timespec){0}));
    send_to(running, SIGUSR1);
    join(running);
}

static void check_cpu_timer(clockid_t clock) {
    handle(SIGUSR1, 0, record);
    timer_t timer;
    MUST(timer_create(clock, &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1}, &timer));
    MUST(timer_settime(timer, 0, &(struct itimerspec){.it_value = {0, WORK_MS * MS / 2}}, NULL));
    join(spawn(work, NULL));
    CHECK_EQ(caught_anywhere, 0);
    while (!caught_anywhere) {}
}

TEST_ON_EACH_THREAD(a_timer_on_the_thread_clock) { check_cpu_timer(CLOCK_THREAD_CPUTIME_ID); }
TEST_ON_EACH_THREAD(a_timer_on_the_clock_id) { check_cpu_timer(clock_of(pthread_self())); }

TEST(a_sleep_on_the_process_clock_ends_when_others_have_run) {
    spawn(spin_until_caught, NULL);
    int64_t start = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    CHECK_EQ(clock_nanosleep(CLOCK_PROCESS_CPUTIME_ID, 0, &(struct timespec){0, 10 * MS}, NULL), 0);
    CHECK_OP(clock_ns(CLOCK_PROCESS_CPUTIME_ID) - start, >=, 10 * MS);
}

TEST_ON_EACH_MAIN(the_profiling_timer_interrupts_a_computing_thread) {
    handle(SIGPROF, SA_RESTART, record);
    pthread_t thread = spawn(spin_until_caught, NULL);
    block(SIGPROF);
    MUST(setitimer(ITIMER_PROF, &(struct itimerval){.it_value = {0, 1000}}, NULL));
    CHECK_EQ(join(thread), 1);
}
