// Steps that bind a thread, or signal one that is bound or roaming.
#include "../common/process.h"
#include "../signals/placement.h"
#include "../signals/trial.h"
#include "world.h"

namespace {

// Later steps then signal, cancel and wake a bound thread. The main thread starts out bound.
std::string bind_actor(World &world, const Step &step) {
    return world.idle(step.thread).run([] {
        bind_for_good();
        return is_bound(SIGUSR1) ? "bound" : "not bound";
    });
}

// A main thread is taken from a child process, because an earlier step may have bound t0 for good.
std::string play_trial(Actor &actor, Trial trial, bool on_main_thread) {
    if (!trial.is_possible()) return SKIPPED;
    return actor.run([&] {
        // A copy, since a child's new threads take over the stacks of all but the forking thread.
        Job job = [trial, on_main_thread]() mutable {
            on_main_thread ? trial.run(trial.size) : trial.run_on_new_thread(trial.size);
            return trial.describe();
        };
        return on_main_thread ? in_child(false, job) : job();
    });
}

std::string signal_bound(World &world, const Step &step) {
    // A main thread never unbinds, and may roam although it has a child.
    bool on_main_thread = step.flag && (step.role == FAILING_EXEC || step.role == AFTER_SIGTIMEDWAIT);
    return play_trial(world.idle(step.thread), {Role(step.role), Source(step.source), step.size},
                      on_main_thread);
}

std::string signal_roaming(World &world, const Step &step) {
    return play_trial(world.idle(step.thread), {ROAMING, Source(step.source), step.size}, true);
}

}  // namespace

const Operations TRIAL_OPERATIONS = {
    {"bind", 2, "t", bind_actor},
    {"signal-bound", 1, "trknf", signal_bound},  // f1: a main thread, if the role allows
    {"signal-roaming", 1, "tkn", signal_roaming},
};
