// A script is a list of steps, one a line: an operation and its arguments, as in "read t1 s2 n40".
//
// Every list of steps is a valid script, because a step whose outcome would depend on timing is
// skipped. So a script can be shrunk by leaving steps out.
#pragma once

#include <string>
#include <vector>

constexpr int THREADS = 5;  // t0 is the main thread
constexpr int SLOTS = 6;    // descriptors; the two ends of a new link go to slots 2k and 2k+1
constexpr int MUTEXES = 3;
constexpr int MAX_SIZE = 200;

struct Step;
struct World;

struct Operation {
    const char *name;
    int weight;  // how often it is generated
    // One letter for each: t and u are threads, s and z slots, n a size, m a mutex, f a flag,
    // r a Role and k a Source of signals.
    const char *arguments;
    // Returns the line for the trace.
    std::string (*play)(World &, const Step &);
};

struct Step {
    const Operation *operation = nullptr;
    int thread = 0, other_thread = 0, slot = 0, other_slot = 0, size = 1, mutex = 0, flag = 0;
    int role = 0, source = 0;
};

using Script = std::vector<Step>;
using Operations = std::vector<Operation>;

extern const Operations DESCRIPTOR_OPERATIONS, IO_OPERATIONS, POLL_OPERATIONS, LOCK_OPERATIONS,
    SIGNAL_OPERATIONS, TRIAL_OPERATIONS, CROWD_OPERATIONS;

Script generate(unsigned long seed);
Step parse_step(const std::string &line);
Script parse_script(const std::string &text);  // '#' starts a comment
std::string format(const Step &step);
std::string format(const Script &script);
