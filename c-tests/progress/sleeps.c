// Sleeps park, and never end early on the clock that was asked for.
#include "blocked.h"
#include "futex.h"
#include <limits.h>
#include <sys/resource.h>

static const clockid_t clocks[] = {CLOCK_MONOTONIC, CLOCK_REALTIME, CLOCK_BOOTTIME, CLOCK_TAI};

static void *sleep_on_a_clock(void *index) {
    clockid_t clock = clocks[AS_INT(index) % COUNT(clocks)];
    int64_t duration = AS_INT(index) * 77777, start = clock_ns(clock);
    struct timespec relative = timespec_of(duration), absolute = timespec_of(start + 2 * duration);
    CHECK_EQ(clock_nanosleep(clock, 0, &relative, NULL), 0);
    CHECK_OP(clock_ns(clock), >=, start + duration);
    CHECK_EQ(clock_nanosleep(clock, TIMER_ABSTIME, &absolute, NULL), 0);
    CHECK_OP(clock_ns(clock), >=, start + 2 * duration);
    return NULL;
}

TEST(relative_and_absolute_on_every_clock) { join_all(spawn_all(200, sleep_on_a_clock), 200); }

TEST(timed_waits_end_no_earlier_than_their_deadline) {
    for (int i = 0, word = 0; i < 2; i++) {
        int operation = FUTEX_WAIT_BITSET_PRIVATE | (clocks[i] == CLOCK_REALTIME ? FUTEX_CLOCK_REALTIME : 0);
        int64_t end = clock_ns(clocks[i]) + 2500000;
        struct timespec deadline = timespec_of(end);
        CHECK_ERRNO(futex(&word, operation, 0, &deadline, NULL, -1), ETIMEDOUT);
        CHECK_OP(clock_ns(clocks[i]), >=, end);
        CHECK_ERRNO(futex(&word, operation, 0, &(struct timespec){0, 0}, NULL, -1), ETIMEDOUT);
    }
}

static void wait_for_a_moment(int way) {
    struct timespec moment = {0, 1}, soon = deadline_in(CLOCK_MONOTONIC, 1000);
    switch (way) {
    case 0: MUST(usleep(0)); break;
    case 1: MUST(nanosleep(&moment, NULL)); break;
    case 2: CHECK_EQ(clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &soon, NULL), 0); break;
    case 3: CHECK_ERRNO(futex(&(int){0}, FUTEX_WAIT_PRIVATE, 0, &moment, NULL, 0), ETIMEDOUT); break;
    case 4: MUST(ppoll(NULL, 0, &(struct timespec){0, 5000}, NULL)); break;
    case 5: MUST(select(0, NULL, NULL, NULL, &(struct timeval){0, 5})); break;
    }
}

// The kernel's timer slack of 50 µs keeps a loop of such waits from taking a whole CPU.
TEST(the_shortest_waits_do_not_spin) {
    enum { WAYS = 6, ROUNDS = 200, LEAST_NS = 25000 };
    for (int way = 0; way < WAYS; way++) {
        int64_t start = now_ns();
        for (int round = 0; round < ROUNDS; round++) wait_for_a_moment(way);
        int64_t each = (now_ns() - start) / ROUNDS;
        if (each < LEAST_NS) FAIL("a wait of kind %d took %ld ns", way, each);
    }
}

static void *sleep_for_ever(void *index) {
    struct timespec longest = {LONG_MAX, 999999999};
    switch (AS_INT(index) % 6) {
    case 0: sleep(UINT_MAX); break;
    case 1: usleep(UINT_MAX); break;
    case 2: nanosleep(&longest, NULL); break;
    case 3: clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &longest, NULL); break;
    case 4: poll(NULL, 0, -1); break;
    case 5: pause(); break;
    }
    FAIL("sleeper %d woke", AS_INT(index));
}

TEST(endless_sleeps_park_and_delay_no_short_one) {
    spawn_all(600, sleep_for_ever);
    wait_until_blocked();
    check_few_kernel_threads();
    struct timespec untouched = {7, 7};
    CHECK_EQ(nanosleep(&(struct timespec){0, MS}, &untouched), 0);
    CHECK(untouched.tv_sec == 7 && untouched.tv_nsec == 7);
}

static long context_switches(void) {
    struct rusage usage;
    MUST(getrusage(RUSAGE_SELF, &usage));
    return usage.ru_nvcsw + usage.ru_nivcsw;
}

// The runtime may take a while to settle, but then the only switch is this thread's own sleep.
TEST_ON_MAIN(an_idle_process_never_wakes) {
    spawn_all(12, sleep_for_ever);
    for (int attempt = 0; attempt < 50; attempt++) {
        long before = context_switches();
        int64_t cpu_before = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
        sleep_ms(250);
        if (context_switches() - before <= 1 && clock_ns(CLOCK_PROCESS_CPUTIME_ID) - cpu_before < 25 * MS) return;
    }
    FAIL("the process never stayed asleep for 250 ms");
}

TEST(bad_arguments) {
    struct timespec brief = {0, 1};
    CHECK_ERRNO(nanosleep(&(struct timespec){0, 1000 * MS}, NULL), EINVAL);
    CHECK_ERRNO(nanosleep(&(struct timespec){-1, 0}, NULL), EINVAL);
    CHECK_ERRNO(syscall(SYS_nanosleep, &(struct timespec){0, -1}, NULL), EINVAL);
    CHECK_ERRNO(syscall(SYS_nanosleep, NULL, NULL), EFAULT);
    CHECK_EQ(syscall(SYS_nanosleep, &brief, 8), 0); // Only an interrupted sleep writes the rest.
    CHECK_EQ(clock_nanosleep(CLOCK_MONOTONIC, 0, AS_POINTER(8), NULL), EFAULT);
    CHECK_EQ(clock_nanosleep(99, 0, &brief, NULL), EINVAL);
    CHECK_EQ(clock_nanosleep(CLOCK_MONOTONIC_RAW, 0, &brief, NULL), EOPNOTSUPP);
}
