// Cancellation unwinds C++ frames: destructors and catch-all handlers run.
#include "check.h"
#include <cxxabi.h>
#include <string>

static std::string events;

struct Witness {
    const char *name;
    ~Witness() { events += name; }
};

static void *run(void *call) {
    if (on_fibers()) CHECK(is_fiber());
    thread_local Witness local{"thread_local"};
    Witness outer{"outer "};
    try {
        Witness inner{"inner "};
        reinterpret_cast<void (*)()>(call)();
    } catch (abi::__forced_unwind &) {
        events += "catch ";
        throw;
    }
    return nullptr;
}

static void check_unwinds(void (*call)()) {
    pthread_t thread = spawn(run, reinterpret_cast<void *>(call));
    wait_until_blocked();
    CHECK_EQ(pthread_cancel(thread), 0);
    CHECK_EQ(join(thread), PTHREAD_CANCELED);
    CHECK_STR(events.c_str(), "inner catch outer thread_local");
}

TEST(from_read) { check_unwinds([] { get_byte(tcp_pair().in); }); }
TEST(from_sleep) { check_unwinds([] { sleep(3600); }); }
TEST(from_stdio) { check_unwinds([] { fgetc(fdopen(pipe_pair().in, "r")); }); }
TEST(from_a_slow_call) { check_unwinds([] { wait_for(fork_child([] { pause(); })); }); }

TEST(from_a_condition_wait) {
    check_unwinds([] {
        static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
        static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
        pthread_mutex_lock(&mutex);
        for (;;) pthread_cond_wait(&never, &mutex);
    });
}

TEST(from_inside_a_signal_handler) {
    signal(SIGUSR1, [](int) { pause(); });
    check_unwinds([] {
        int (*volatile may_unwind)(int) = raise; // Hides that raise is declared noexcept.
        may_unwind(SIGUSR1);
    });
}
