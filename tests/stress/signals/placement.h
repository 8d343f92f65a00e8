// Where the calling thread runs: on a kernel thread of its own, or on the library's workers.
#pragma once

#include <signal.h>

#include "../common/kernel.h"
#include "../common/support.h"

inline bool is_preloaded() {
    const char *library = getenv("LD_PRELOAD");
    return library && *library;
}

// The caller must not block `open_signal`. A worker blocks it all the same. Always true natively.
inline bool is_bound(int open_signal) { return !kernel::blocks(open_signal); }

// For the main thread. Never true natively.
inline bool is_roaming() { return kernel::thread_id() != getpid(); }

inline void bind_for_good() {
    sigset_t none;
    sigemptyset(&none);
    timespec at_once = {};
    REQUIRE(TEMP_FAILURE_RETRY(sigtimedwait(&none, nullptr, &at_once)) < 0 && errno == EAGAIN);
}
