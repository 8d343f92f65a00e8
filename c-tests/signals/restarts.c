// Which calls SA_RESTART restarts and which give EINTR, as signal(7) lists them.
#include "blocking_calls.h"

static pthread_t caller;

// SIGUSR1 has SA_RESTART, and SIGUSR2 has not.
static void *interrupt(void *restarts) {
    wait_until_blocked();
    send_to(caller, SIGUSR1);
    if (!restarts) return NULL;
    await_caught_anywhere(1);
    wait_until_blocked();
    send_to(caller, SIGUSR2);
    return NULL;
}

static pthread_t start_interrupter(bool restarts) {
    handle(SIGUSR1, SA_RESTART, record);
    handle(SIGUSR2, 0, record);
    caller = pthread_self();
    return spawn(interrupt, AS_POINTER(restarts));
}

static void check_call(long (*call)(void), bool restarts) {
    pthread_t interrupter = start_interrupter(restarts);
    CHECK_ERRNO(call(), EINTR);
    CHECK_EQ(caught_here, 1 + restarts);
    join(interrupter);
}

#define RESTART_CASE(name, restarts, cancels, expression)                                          \
    static long call_##name(void) { return expression; }                                           \
    TEST_ON_EACH_THREAD(name) { check_call(call_##name, restarts); }
BLOCKING_CALLS(RESTART_CASE)
