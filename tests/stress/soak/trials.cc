// Signals to the server's bound threads and to its roaming main thread.
#include <utility>

#include "../signals/trial.h"
#include "soak.h"

void run_trials(Counters &counters, Activity activity, const std::atomic<bool> &stopping, long seed) {
    Random random(seed);
    for (bool has_reported = false; !stopping; usleep(20'000)) {
        Role role = activity == ROAMING_SIGNALS ? ROAMING : Role(random.below(ROAMING));
        Trial trial{role, Source(random.below(SOURCES)), role == FAILING_EXEC ? 5000 : 300};
        if (!trial.is_possible()) continue;
        role == ROAMING ? trial.run(random.below(INT_MAX)) : trial.run_on_new_thread(random.below(INT_MAX));
        counters.done[activity] += trial.handled;
        if (trial.verdict == Verdict::ALL_HANDLED) continue;
        if (trial.verdict != Verdict::LATE) die("%s", trial.describe().c_str());
        // The run goes on, and fails at its end, so that a common delay does not hide a rare loss.
        counters.late_trials++;
        if (!std::exchange(has_reported, true)) fprintf(stderr, "soak: %s\n", trial.describe().c_str());
    }
}
