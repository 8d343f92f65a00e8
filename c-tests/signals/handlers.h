// Masks, and a handler that records what it caught.
#pragma once
#include "../identity/callers.h"

typedef void (*Handler)(int, siginfo_t *, void *);
#define HANDLER(name)                                                                              \
    static void name(__attribute__((unused)) int number, __attribute__((unused)) siginfo_t *info,  \
                     __attribute__((unused)) void *context)

// A set to pass to the next call. The number 0 gives the empty set.
static inline sigset_t *fill_set(sigset_t *set, int number) {
    sigemptyset(set);
    if (number) sigaddset(set, number);
    return set;
}
#define ONLY(number) fill_set(&(sigset_t){{0}}, number)

static inline void block(int number) { CHECK_EQ(pthread_sigmask(SIG_BLOCK, ONLY(number), NULL), 0); }
static inline void unblock(int number) { CHECK_EQ(pthread_sigmask(SIG_UNBLOCK, ONLY(number), NULL), 0); }
static inline void send_to(pthread_t thread, int number) { CHECK_EQ(pthread_kill(thread, number), 0); }

static inline bool is_blocked(int number) {
    sigset_t mask;
    CHECK_EQ(pthread_sigmask(SIG_BLOCK, NULL, &mask), 0);
    return sigismember(&mask, number);
}

static inline bool is_pending(int number) {
    sigset_t pending;
    MUST(sigpending(&pending));
    return sigismember(&pending, number);
}

static inline void handle(int number, int flags, Handler handler) {
    MUST(sigaction(number, &(struct sigaction){.sa_sigaction = handler, .sa_flags = flags | SA_SIGINFO}, NULL));
}

static __thread atomic_int caught_here;
static __thread siginfo_t last_caught;
static atomic_int caught_anywhere;

static inline void record(int number, siginfo_t *info, void *context) {
    CHECK(context);
    CHECK_EQ(info->si_signo, number);
    last_caught = *info;
    caught_here++;
    caught_anywhere++;
}

static inline void await_caught_anywhere(int count) {
    while (caught_anywhere < count) usleep(100);
}

// Thread routines that end once a signal was recorded on them, and give the count.
static inline void *spin_until_caught(void *started) {
    if (started) sem_post(started);
    while (!caught_here) {}
    return AS_POINTER(caught_here);
}

static inline void *sleep_until_caught(void *number) {
    unblock(AS_INT(number));
    while (!caught_here) poll(NULL, 0, 2000);
    return AS_POINTER(caught_here);
}

// Sends a signal to this process from a child, once every thread here is blocked.
static inline pid_t signal_from_child(int number) {
    pid_t child = MUST(fork());
    if (child != 0) return child;
    wait_until_process_blocked(getppid());
    _exit(kill(getppid(), number));
}

static inline void *signal_when_blocked(void *thread) {
    wait_until_blocked();
    send_to((pthread_t)thread, SIGUSR1);
    return NULL;
}

// Starts a thread that sends SIGUSR1 to the caller once the caller blocks.
static inline pthread_t signal_next_wait(void) { return spawn(signal_when_blocked, (void *)pthread_self()); }

// A child stops this process, runs `send` and lets it go on, so all that was sent is pending at once.
static inline pid_t send_while_stopped(void (*send)(pid_t process)) {
    pid_t process = getpid(), child = MUST(fork());
    if (child != 0) return child;
    MUST(kill(process, SIGSTOP));
    wait_until_process_blocked(process);
    send(process);
    _exit(kill(process, SIGCONT));
}
