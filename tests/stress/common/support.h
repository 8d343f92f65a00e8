// What all the stress programs need: giving up with a reason, numbers, time and threads.
#pragma once

#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <climits>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <random>

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

// Skips exit handlers, since other threads may still be running.
[[noreturn]] __attribute__((format(printf, 1, 2))) inline void die(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fflush(stdout);
    fprintf(stderr, "%s: ", program_invocation_short_name);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    _exit(1);
}

#define REQUIRE(condition) \
    ((condition) ? (void)0 : die("%s:%d: failed: %s (errno: %m)", __FILE__, __LINE__, #condition))

inline long parse_number(const char *what, const char *text, long least, long most) {
    long number;
    char rest;
    if (sscanf(text, "%ld %c", &number, &rest) != 1 || number < least || number > most)
        die("%s is '%s'; give a number from %ld to %ld", what, text, least, most);
    return number;
}

// The same numbers for a seed on every machine, which std's distributions do not promise.
class Random {
public:
    explicit Random(unsigned long seed) : engine(seed) {}
    int below(int limit) { return engine() % limit; }
    bool one_in(int odds) { return below(odds) == 0; }

private:
    std::mt19937_64 engine;
};

inline timespec realtime_after(std::chrono::nanoseconds delay) {
    long at = (std::chrono::system_clock::now().time_since_epoch() + delay).count();
    return {at / 1'000'000'000, at % 1'000'000'000};
}

inline pthread_t start_thread(void *(*routine)(void *), void *argument = nullptr) {
    pthread_t thread;
    REQUIRE((errno = pthread_create(&thread, nullptr, routine, argument)) == 0);
    return thread;
}

inline void *join_thread(pthread_t thread) {
    void *result;
    REQUIRE((errno = pthread_join(thread, &result)) == 0);
    return result;
}

class Semaphore {
public:
    Semaphore() { sem_init(&raw, 0, 0); }
    Semaphore(const Semaphore &) = delete;
    void post() { sem_post(&raw); }
    void wait() { REQUIRE(TEMP_FAILURE_RETRY(sem_wait(&raw)) == 0); }
    sem_t raw;
};
