// A sender signals the thread that made it, on request, and tells it when the signals are on their way.
#pragma once

#include <memory>

#include "../common/support.h"

enum Source { PTHREAD_KILL, PTHREAD_SIGQUEUE, OTHER_PROCESS, PROCESS_TIMER, THREAD_TIMER, SOURCES };
constexpr const char *SOURCE_NAMES[] = {"pthread_kill", "pthread_sigqueue", "another process",
                                        "a timer of the process", "a timer of the thread"};

// For any one wait. Below the tools' stall limits, so that a trial gets to say what went wrong.
constexpr auto SIGNAL_LIMIT = 8s;

class Sender {
public:
    virtual ~Sender() = default;
    virtual int request(Random &random) = 0;  // returns how many signals will come
    virtual bool has_sent() = 0;
    // Ends the request. If it returns true, the caller has been in a system call since the sending.
    virtual bool confirm() = 0;
};

// The caller must still block `signal`, since the sender's thread inherits its mask.
std::unique_ptr<Sender> make_sender(Source source, int signal);
