// Nothing here uses the heap, so running out of memory shows only in calls whose errors are handled.
#include "workload.h"

#include <execinfo.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/timerfd.h>

#include <atomic>

#include "../common/process.h"

namespace {

std::atomic<bool> short_of_something;

// Whether the call worked. If not, its error must be one that means a shortage.
bool granted(bool worked, std::initializer_list<int> shortages, const char *call) {
    if (worked) return true;
    for (int shortage : shortages)
        if (errno == shortage) return short_of_something = true, false;
    die("%s gave an error that Linux would not: %m", call);
}

// Runs `body` on a new thread, if there is one to be had, while the caller runs `meanwhile`.
template <class Body, class Meanwhile>
void alongside(Body body, Meanwhile meanwhile) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 1 << 20);
    pthread_t thread;
    errno = pthread_create(
        &thread, &attributes, [](void *body) { return (*static_cast<Body *>(body))(), body; }, &body);
    if (!granted(errno == 0, {EAGAIN}, "pthread_create")) return;
    meanwhile(thread);
    join_thread(thread);
}

void stream_through(int ends[2]) {
    static const char zeros[512 << 10] = {};
    alongside([&] { REQUIRE(write(ends[1], zeros, sizeof zeros) == sizeof zeros); },
              [&](pthread_t) {
                  char bytes[8192];
                  pollfd entry = {ends[0], POLLIN, 0};
                  REQUIRE(poll(&entry, 1, -1) == 1);
                  for (ssize_t left = sizeof zeros, count; left; left -= count)
                      REQUIRE((count = read(ends[0], bytes, sizeof bytes)) > 0);
              });
    REQUIRE(close(ends[0]) == 0 && close(ends[1]) == 0);
}

void pipes_and_sockets() {
    int ends[2];
    if (granted(pipe(ends) == 0, {EMFILE}, "pipe")) stream_through(ends);
    if (granted(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0, {EMFILE}, "socketpair")) stream_through(ends);
}

void timers() {
    auto start = Clock::now();
    timespec deadline = realtime_after(2ms);
    Semaphore never;
    REQUIRE(usleep(1000) == 0 && Clock::now() - start >= 1ms);
    REQUIRE(sem_timedwait(&never.raw, &deadline) < 0 && errno == ETIMEDOUT);
    int timer = timerfd_create(CLOCK_MONOTONIC, 0);
    if (!granted(timer >= 0, {EMFILE, ENOMEM, EPERM}, "timerfd_create")) return;
    itimerspec soon = {{}, {0, 1'000'000}};
    uint64_t expiries;
    REQUIRE(timerfd_settime(timer, 0, &soon, nullptr) == 0 && read(timer, &expiries, 8) == 8 &&
            expiries == 1);
    close(timer);
}

// Each thread stays until all that it started have ended.
template <int depth>
void crowd() {
    if constexpr (depth > 0) alongside([] { crowd<depth - 1>(); }, [](pthread_t) { usleep(100); });
}

// On one worker, this needs a second kernel thread.
void spinning() {
    std::atomic<bool> released = false;
    alongside([&] { usleep(1000), released = true; },
              [&](pthread_t) {
                  while (!released) {
                  }
              });
}

Semaphore handled;

void signals() {
    for (bool to_process : {false, true})
        alongside([] { mask_signal(SIG_UNBLOCK, SIGUSR1), handled.wait(); },
                  [&](pthread_t thread) {
                      REQUIRE((to_process ? kill(getpid(), SIGUSR1) : pthread_kill(thread, SIGUSR1)) == 0);
                  });
}

// sigwait needs a kernel thread of its own.
void binding() {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    int number;
    alongside([&] { REQUIRE(sigwait(&set, &number) == 0 && number == SIGUSR1); },
              [](pthread_t thread) { usleep(1000), REQUIRE(pthread_kill(thread, SIGUSR1) == 0); });
}

void cancellation() {
    alongside(
        [] {
            for (;;) pause();
        },
        [](pthread_t thread) { usleep(1000), REQUIRE(pthread_cancel(thread) == 0); });
}

void forking() {
    pid_t child = fork();
    if (!granted(child >= 0, {EAGAIN, ENOMEM}, "fork")) return;
    if (child == 0) pipes_and_sockets(), _exit(FINISHED);
    int status;
    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
}

}  // namespace

void prepare_workload() {
    void *frame;
    backtrace(&frame, 1);  // loads the unwinder now: pthread_cancel aborts if it cannot
    set_handler(SIGUSR1, 0, [](int, siginfo_t *, void *) { handled.post(); });
    mask_signal(SIG_BLOCK, SIGUSR1);
}

bool run_workload() {
    for (void (*part)() :
         {pipes_and_sockets, timers, crowd<24>, spinning, signals, binding, cancellation, forking})
        alongside([part] { part(); }, [](pthread_t) {});
    return short_of_something;
}
