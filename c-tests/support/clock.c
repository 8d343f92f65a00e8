// Time, in nanoseconds.
#include "check.h"

int64_t clock_ns(clockid_t clock) {
    struct timespec time;
    MUST(clock_gettime(clock, &time));
    return time.tv_sec * 1000 * MS + time.tv_nsec;
}

int64_t now_ns(void) { return clock_ns(CLOCK_MONOTONIC); }

struct timespec timespec_of(int64_t ns) { return (struct timespec){ns / (1000 * MS), ns % (1000 * MS)}; }

struct timespec deadline_in(clockid_t clock, int64_t ns) { return timespec_of(clock_ns(clock) + ns); }

void sleep_ms(int ms) {
    struct timespec duration = timespec_of(ms * MS);
    MUST(nanosleep(&duration, NULL));
}
