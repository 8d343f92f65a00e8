// Steps that wait for either of two descriptors, or for time to pass.
#include <sys/epoll.h>
#include <sys/select.h>

#include "../common/kernel.h"
#include "world.h"

namespace {

using Entries = std::vector<pollfd>;
using Poller = int (*)(Entries &, const timespec *timeout, int epoll);

constexpr timespec BRIEFLY = {0, std::chrono::nanoseconds(SHORT_TIMEOUT).count()};

int by_poll(Entries &entries, const timespec *timeout, int) {
    if (timeout) return ppoll(entries.data(), entries.size(), timeout, nullptr);
    return poll(entries.data(), entries.size(), -1);
}

int by_select(Entries &entries, const timespec *timeout, int) {
    fd_set set;
    FD_ZERO(&set);
    for (pollfd &entry : entries) FD_SET(entry.fd, &set);
    int count = pselect(FD_SETSIZE, &set, nullptr, nullptr, timeout, nullptr);
    for (pollfd &entry : entries) entry.revents = count > 0 && FD_ISSET(entry.fd, &set);
    return count;
}

int by_epoll(Entries &entries, const timespec *timeout, int epoll) {
    epoll_event events[2];
    int count = epoll_wait(epoll, events, 2, timeout ? 0 : -1);
    for (int i = 0; i < count; i++) entries[events[i].data.u32].revents = events[i].events;
    return count;
}

int epoll_of(const Entries &entries) {
    int epoll = epoll_create1(0);
    for (unsigned i = 0; i < entries.size(); i++) {
        epoll_event event = {EPOLLIN, {.u32 = i}};
        REQUIRE(epoll_ctl(epoll, EPOLL_CTL_ADD, entries[i].fd, &event) == 0);
    }
    return epoll;
}

template <Poller poller>
std::string poll_slots(World &world, const Step &step) {
    std::vector<int> slots;
    std::vector<End *> ends;
    Entries entries;
    for (int slot : {step.slot, step.other_slot}) {
        auto [fd, end] = world.slots[slot];
        // A reader would race for the data, and one step could make both ends of a link ready in turn.
        if (!end || end->has_reader || (!ends.empty() && (ends[0] == end || ends[0] == end->peer))) continue;
        slots.push_back(slot);
        ends.push_back(end);
        entries.push_back({fd, POLLIN, 0});
    }
    auto any_ready = [entries] {
        for (const pollfd &entry : entries)
            if (kernel::ready(entry.fd, POLLIN)) return true;
        return false;
    };
    bool timed = step.flag, waits = !timed && !any_ready();
    if (waits && !world.can_wait()) return SKIPPED;

    int epoll = poller == by_epoll ? epoll_of(entries) : -1;
    Job job = [=]() mutable {
        std::string line = outcome(poller(entries, timed ? &BRIEFLY : nullptr, epoll));
        for (const pollfd &entry :
             entries)  // a hang-up's bits are set one by one, so a waiter may see only some
            line += " " + std::to_string(waits ? entry.revents != 0 : entry.revents);
        return line;
    };
    Wait wait{Wait::FAILS, any_ready, slots};
    wait.afterwards = [=] {
        for (End *end : ends) end->pollers--;
        if (epoll >= 0) close(epoll);
    };
    for (End *end : ends) end->pollers++;
    Actor &actor = world.idle(step.thread);
    std::string line = actor.leave_in(job, wait);
    return waits ? line : actor.finish();
}

std::string sleep_step(World &world, const Step &step) {
    Actor &actor = world.idle(step.thread);
    if (step.flag)
        return actor.run([] {
            auto start = Clock::now();
            std::string line = outcome(nanosleep(&BRIEFLY, nullptr));
            return line + (Clock::now() - start < SHORT_TIMEOUT ? ", too early" : "");
        });
    if (!world.can_wait()) return SKIPPED;
    static constexpr timespec DAY = {86400, 0};
    return actor.leave_in([] { return outcome(nanosleep(&DAY, nullptr)); },
                          {Wait::FAILS, [] { return false; }});
}

}  // namespace

// f1: with a short timeout.
const Operations POLL_OPERATIONS = {
    {"poll", 16, "tszf", poll_slots<by_poll>},
    {"select", 6, "tszf", poll_slots<by_select>},
    {"epoll", 6, "tszf", poll_slots<by_epoll>},
    {"sleep", 3, "tf", sleep_step},
};
