// Shows that a run has tested batches and corks.
#pragma once

#include "../../../c-tests/support/counters.h"

// What the library has never done in this process, if anything.
inline const char *untested_batching() {
    if (getenv("EASTIO_BATCH")) return nullptr;
    for (const char *counter : {"worker_batches", "worker_corks_right", "worker_corks_wrong"})
        if (!runtime_counter(counter)) return counter;
    return nullptr;
}
