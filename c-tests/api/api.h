// Every case here also runs with EASTIO_HOOK=off, and where the gate is refused.
#pragma once
#include "check.h"
#include <eastio.h>

#define OK(call) CHECK_EQ(call, 0)
enum { ANY = EASTIO_ANY_WORKER };
static const uint64_t HOUR = 3600 * EASTIO_SECOND;
static eastio_iomanager_t *io;
static _Atomic int calls;

static inline void start(int workers) { OK(eastio_iomanager_new(workers, false, "test", &io)); }
static inline void count(void *unused __attribute__((unused))) { calls++; }
static inline void finish_with(int expected) { OK(eastio_iomanager_free(io)); CHECK_EQ(calls, expected); }

// A sanitizer keeps the gate shut.
static inline void run_again(const char *variable, const char *value) {
    if (getenv("API_AGAIN")) return;
    setenv("API_AGAIN", "1", true), setenv("EASTIO_TEST_FIBERS", "0", true), setenv(variable, value, true);
    exec_self(NULL);
}
TEST_ON_MAIN(all_with_hooks_off) { run_again("EASTIO_HOOK", "off"); }
TEST_ON_MAIN(all_without_the_gate) { run_again("LD_PRELOAD", sibling_path("../settings/libsanitizer.so")); }
