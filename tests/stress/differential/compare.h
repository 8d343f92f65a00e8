// Plays scripts in two processes at once, one of them preloaded, and compares the traces.
#pragma once

#include <optional>

#include "../common/support.h"
#include "script.h"

struct Difference {
    size_t index;  // of the first script whose traces differ
    std::string native, preloaded;
};

struct Comparison {
    std::string library;                     // empty to compare two native runs
    std::chrono::milliseconds stall_limit;   // a player whose trace stops for this long has hung
    bool checks_ending = true;               // that the player exited cleanly, and ran on fibers
    long steps = 0, skipped = 0, waits = 0;  // totals of the native traces
    bool has_batched = false;                // in some preloaded run

    std::optional<Difference> run(const std::vector<Script> &scripts);
};
