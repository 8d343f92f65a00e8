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

static inline void run_again(const char *variable, const char *value) {
    setenv("API_AGAIN", "1", true), setenv("EASTIO_TEST_FIBERS", "0", true), setenv(variable, value, true);
    exec_self(NULL);
}
static void all_with_hooks_off(void) { run_again("EASTIO_HOOK", "off"); }
// A sanitizer keeps the gate shut.
static void all_without_the_gate(void) { run_again("LD_PRELOAD", sibling_path("../settings/libsanitizer.so")); }

__attribute__((constructor)) static void register_second_runs(void) {
    if (getenv("API_AGAIN")) return;
    register_case("all_with_hooks_off", all_with_hooks_off, CASE_ON_MAIN);
    register_case("all_without_the_gate", all_without_the_gate, CASE_ON_MAIN);
}
