// A receiver puts the calling thread in a state in which the library treats its signals differently.
#pragma once

#include <memory>

enum Role { FAILING_EXEC, AFTER_SIGTIMEDWAIT, PARENT, FORKING, ROAMING, ROLES };
constexpr const char *ROLE_NAMES[] = {"a thread in a failing execv", "a thread bound by sigtimedwait",
                                      "a thread with a child", "a thread that forks and waits",
                                      "a roaming main thread"};

class Receiver {
public:
    virtual ~Receiver() = default;
    // Called before each request. False if the thread is not bound, shared or roaming as its role needs.
    virtual bool take_position() = 0;
    // One turn of what it does while a signal is due. False if it is to sleep instead.
    virtual bool work() { return false; }
};

// `signal` is one that the caller does not block.
std::unique_ptr<Receiver> make_receiver(Role role, int signal);
