// A trial sends signals to a bound or roaming thread, and accounts for each one.
#pragma once

#include <string>

#include "receiver.h"
#include "sender.h"

enum class Verdict { ALL_HANDLED, LATE, LOST, REPEATED, MISPLACED };

struct Trial {
    Role role;
    Source source;
    int size;  // in units of a few microseconds' work
    long handled = 0;
    Verdict verdict = Verdict::ALL_HANDLED;

    // A timer that names a thread binds it for good, which would spoil the other roles.
    bool is_possible() const {
        return source != THREAD_TIMER || role == FAILING_EXEC || role == AFTER_SIGTIMEDWAIT;
    }

    // Signals the calling thread. A bound trial and a roaming one may run at once, but not two of a kind.
    void run(unsigned long seed);
    void run_on_new_thread(unsigned long seed);
    std::string describe() const;  // the same for any two runs that pass
};

// Must come before the first thread: a signal for the process may be open only in a trial's receiver.
void prepare_trials();
