#include "receiver.h"

#include <thread>

#include "child.h"
#include "placement.h"
#include "sender.h"

namespace {

// Natively no thread ever moves, so one attempt will do.
bool repeat_until_moved(const std::function<void()> &attempt, const std::function<bool()> &has_moved) {
    for (auto end = Clock::now() + SIGNAL_LIMIT; Clock::now() < end;)
        if (attempt(), !is_preloaded() || has_moved()) return true;
    return false;
}

struct Bound : Receiver {
    const int signal;
    explicit Bound(int signal) : signal(signal) {}
    bool take_position() override { return is_bound(signal); }
};

// The cheapest call after which the library looks for signals while the kernel may still deliver one.
struct FailingExec : Bound {
    explicit FailingExec(int signal) : Bound(signal) { fail(); }
    bool work() override { return fail(), true; }

    static void fail() {
        char nothing[] = "", *arguments[] = {nothing, nullptr};
        REQUIRE(execv(nothing, arguments) < 0 && errno == ENOENT);
    }
};

struct AfterSigtimedwait : Bound {
    explicit AfterSigtimedwait(int signal) : Bound(signal) { bind_for_good(); }
};

struct Parent : Bound {
    using Bound::Bound;
    Child child{[] {
        for (;;) pause();
    }};
};

// Starts each request shared. A pending signal can keep it bound for a turn.
struct Forking : Bound {
    using Bound::Bound;
    bool was_always_bound_as_parent = true;

    bool take_position() override {
        return repeat_until_moved([this] { work(); }, [this] { return !is_bound(signal); }) &&
               was_always_bound_as_parent;
    }

    bool work() override {
        Child child([] {});
        was_always_bound_as_parent &= is_bound(signal);
        return true;
    }
};

// Each signal calls it home, so it has to leave again for the next.
struct Roaming : Receiver {
    bool take_position() override {
        return repeat_until_moved([] { std::thread([] {}).join(); }, is_roaming);
    }
};

}  // namespace

std::unique_ptr<Receiver> make_receiver(Role role, int signal) {
    switch (role) {
    case FAILING_EXEC: return std::make_unique<FailingExec>(signal);
    case AFTER_SIGTIMEDWAIT: return std::make_unique<AfterSigtimedwait>(signal);
    case PARENT: return std::make_unique<Parent>(signal);
    case FORKING: return std::make_unique<Forking>(signal);
    default: return std::make_unique<Roaming>();
    }
}
