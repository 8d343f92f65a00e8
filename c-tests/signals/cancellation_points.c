// Cancellation ends a thread in each blocking call: deferred at a cancellation point, and
// asynchronously anywhere.
#include "blocking_calls.h"

static int cancel_type;
static void clean_up(void *cleaned) { ++*(int *)cleaned; }
static int cleaned;

static void *make_call(void *call) {
    pthread_setcanceltype(cancel_type, NULL);
    pthread_cleanup_push(clean_up, expect_fiber(&cleaned));
    FAIL("the call gave %ld", ((long (*)(void))call)());
    pthread_cleanup_pop(false);
}

static void check_cancellation(long (*call)(void), bool is_cancellation_point) {
    cancel_type = is_cancellation_point ? PTHREAD_CANCEL_DEFERRED : PTHREAD_CANCEL_ASYNCHRONOUS;
    pthread_t thread = spawn(make_call, call);
    wait_until_blocked();
    CHECK_EQ(pthread_cancel(thread), 0);
    CHECK_EQ(join(thread), PTHREAD_CANCELED);
    CHECK_EQ(cleaned, 1);
}

#define CANCELLATION_CASE(name, restarts, cancels, expression)                                     \
    static long call_##name(void) { return expression; }                                           \
    TEST(name) { check_cancellation(call_##name, cancels); }
BLOCKING_CALLS(CANCELLATION_CASE)
