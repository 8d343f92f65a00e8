// The soak is two processes: an echo server under the library, and a native driver that loads and judges it.
#pragma once

#include <atomic>

#include "../common/support.h"

// The driver leaves these open for the server.
constexpr int LISTENER_FD = 100, COUNTERS_FD = 101;

// A connection's first byte says how the server is to treat it.
enum Style : char { READ, POLL, TIMED_RECV, STDIO, PIECES, CANCELLED, STYLES };

enum Activity {
    CREATES, CANCELS, SIGNALS, FORKS, SPINS, HAND_OFFS, BOUND_SIGNALS, ROAMING_SIGNALS, ACTIVITIES
};
constexpr const char *ACTIVITY_NAMES[] = {
    "creates", "cancels", "signals", "forks", "spins", "hand-offs", "bound signals", "roaming signals"};

// In memory that both processes share.
struct Counters {
    std::atomic<long> done[ACTIVITIES];
    std::atomic<long> connections;  // being served now
    std::atomic<long> late_trials;
    std::atomic<bool> ready, on_fibers;
};

int serve(long seed);

// Signals a connection's thread, and cancels one of style CANCELLED.
void disturb_connections(Random &random);

void start_disturbances(Counters &counters, long seed);
void stop_disturbances();

// `activity` is BOUND_SIGNALS or, on the main thread, ROAMING_SIGNALS.
void run_trials(Counters &counters, Activity activity, const std::atomic<bool> &stopping, long seed);
