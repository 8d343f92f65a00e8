// An actor is a thread that makes the calls of a script, one at a time, when the player tells it to.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "../common/support.h"

using Job = std::function<std::string()>;

// A call that an actor was left in, and what the player needs in order to know when it must return.
// The actor may not have entered the call yet, so later steps must act the same either way.
struct Wait {
    enum OnSignal { CONTINUES, RESTARTS, FAILS };  // RESTARTS: with SA_RESTART, and fails without
    OnSignal on_signal;
    std::function<bool()> released;
    std::vector<int> slots = {};  // in use, so not to be closed
    bool cancellable = true;
    std::function<bool()> half_done = [] { return false; };  // a signal would race with its progress
    std::function<void()> afterwards = [] {};
};

class Actor {
public:
    pthread_t thread;
    std::optional<Wait> wait;

    void serve();  // the thread's body; returns after `dismiss`
    void spawn();
    void dismiss();
    std::string cancel();  // and spawn a successor

    void start(Job job);
    bool finished_within(std::chrono::nanoseconds limit);
    std::string finish();
    std::string run(Job job);
    std::string leave_in(Job job, Wait reason);

    // For handlers: adds to the result of the calling actor's next finished job.
    static void note_signal(int number, int value);

private:
    void end_wait();

    Semaphore go, entering, done;
    Job next;
    std::string result;
    bool unwound = false;
};

// A call's return value, or the name of its errno.
inline std::string outcome(long value) { return value < 0 ? strerrorname_np(errno) : std::to_string(value); }

// For calls that return their error number.
inline std::string status(int error) { return error ? strerrorname_np(error) : "0"; }
