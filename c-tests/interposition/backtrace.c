// Unwinding crosses the gate, and ends at the thread's first frame.
#include "check.h"
#include <execinfo.h>

static void *frames[64], *caller;
static int depth;
static Pair channel;

static void record_frames(int signal __attribute__((unused))) {
    depth = backtrace(frames, COUNT(frames));
    put_byte(channel.out, 1);
}

__attribute__((noipa)) static void run_traced(void (*call)(void)) {
    caller = __builtin_return_address(0);
    call();
    CHECK_OP(depth, <, COUNT(frames));
    for (int i = 0; i < depth; i++)
        if (frames[i] == caller) return;
    backtrace_symbols_fd(frames, depth, STDERR_FILENO);
    FAIL("the backtrace does not reach the caller");
}

static void check_traced(void (*call)(void)) {
    backtrace(frames, 1); // The first call loads the unwinder, which a handler must not do.
    channel = pipe_pair();
    signal(SIGUSR1, record_frames);
    run_traced(call);
    MUST(close(channel.in)); // Also keeps the call above from becoming a jump.
}

static void trace_after_sleeping(void) {
    sleep_ms(1);
    record_frames(0);
}

static void signal_self(void) { raise(SIGUSR1); }

static void *interrupt(void *thread) {
    wait_until_blocked();
    return AS_POINTER(pthread_kill((pthread_t)thread, SIGUSR1));
}

static void get_interrupted_in_read(void) {
    pthread_t sender = spawn(interrupt, (void *)pthread_self());
    get_byte(channel.in);
    CHECK_EQ(join(sender), 0);
}

TEST(after_a_blocking_call) { check_traced(trace_after_sleeping); }
TEST(from_a_raised_signal) { check_traced(signal_self); }
TEST(from_a_signal_in_a_blocked_read) { check_traced(get_interrupted_in_read); }
TEST_ON_MAIN(from_a_signal_in_a_read_on_main) { check_traced(get_interrupted_in_read); }
