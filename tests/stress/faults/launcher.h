// Runs the workload in a child, and makes chosen system calls of that child fail.
#pragma once

#include <sys/types.h>
#include <sys/user.h>

#include <functional>
#include <string>
#include <vector>

struct Injection {
    std::vector<long> calls;
    // Asked before each of those calls: the errno to fail it with, or 0 to let it through.
    std::function<int(pid_t thread, const user_regs_struct &)> decide;
};

struct Run {
    int status;  // as from waitpid
    bool hung;
    std::string output;
};

// `prepare` runs in the child, just before exec.
Run launch(const std::vector<std::string> &arguments, const std::string &library, const Injection &injection,
           const std::function<void()> &prepare);
