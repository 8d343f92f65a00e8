// Limits and policies that an operator, or the program itself, may put on a process.
#pragma once

#include <functional>
#include <string>
#include <vector>

enum Stage { BEFORE_EXEC, BEFORE_THREADS, AFTER_THREADS };

struct Confinement {
    std::string name;
    Stage stage;
    bool causes_shortages;
    std::function<void()> apply;
};

std::vector<Confinement> confinements();

// Installs a seccomp filter, on every thread, that answers the listed calls with `action`.
void filter_calls(const std::vector<long> &calls, unsigned action);
