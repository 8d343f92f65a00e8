// Which system calls are made to fail, and with what.
#pragma once

#include "launcher.h"

// A call that can fail when the system is short of something.
struct Shortage {
    const char *name;
    std::vector<long> calls;
    int error;
    bool essential;  // the runtime cannot work without it, so a run that never makes it tests nothing
};

extern const std::vector<Shortage> SHORTAGES;

// Fails the `first` to `last` such calls that come from the code in `object`, counting them in `seen`.
Injection fail_calls(const Shortage &shortage, const std::string &object, long first, long last, long &seen);

// Each answers as Linux 5.10 or older would.
std::vector<std::pair<std::string, Injection>> old_kernels();
