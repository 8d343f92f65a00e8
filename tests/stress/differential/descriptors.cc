// Steps that open, duplicate, configure and close descriptors.
#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>

#include <algorithm>

#include "../common/loopback.h"
#include "world.h"

namespace {

// Call when the slot's descriptor has been closed.
void forget(World &world, Slot &slot) {
    End *end = slot.end;
    slot = {};
    auto shares = [&](const Slot &other) { return other.end == end; };
    if (end && end->is_stream() && std::none_of(world.slots.begin(), world.slots.end(), shares))
        end->peer->hung_up = true;
}

std::string close_slot(World &world, const Step &step) {
    if (world.in_use(step.slot)) return SKIPPED;
    Slot &slot = world.slots[step.slot];
    std::string line = world.idle(step.thread).run([&] {
        if (step.flag && slot.end && slot.end->kind == Kind::TCP) reset_on_close(slot.fd);
        return outcome(close(slot.fd));
    });
    forget(world, slot);
    return line;
}

void connect_tcp(Actor &client, Actor &server, int fds[2]) {
    Listener listener;
    fds[0] = tcp_socket();
    server.start([&] { return outcome(fds[1] = accept(listener.fd, nullptr, nullptr)); });
    REQUIRE(client.run([&] { return outcome(listener.dial(fds[0])); }) == "0");
    server.finish();
}

template <Kind kind>
std::string open_link(World &world, const Step &step) {
    Slot &near = world.slots[step.slot], &far = world.slots[step.slot ^ 1];
    if (near.end || far.end) return SKIPPED;
    Actor &actor = world.idle(step.thread);
    int fds[2] = {-1, -1};
    if (kind == Kind::TCP) connect_tcp(actor, world.idle(step.thread, &actor), fds);
    else
        actor.run([&] {
            if (kind == Kind::PIPE) return outcome(pipe(fds));
            if (kind == Kind::EVENTFD) return outcome(fds[1] = dup(fds[0] = eventfd(0, 0)));
            return outcome(socketpair(AF_UNIX, kind == Kind::UNIX_STREAM ? SOCK_STREAM : SOCK_DGRAM, 0, fds));
        });
    REQUIRE(fds[0] >= 0 && fds[1] >= 0);
    near = {fds[0], &world.ends.emplace_back(End{kind})};
    far = {fds[1], kind == Kind::EVENTFD ? near.end : &world.ends.emplace_back(End{kind})};
    near.end->peer = far.end;
    far.end->peer = near.end;
    near.end->writable = far.end->readable = kind != Kind::PIPE;
    return std::to_string(fds[0]) + " " + std::to_string(fds[1]);
}

std::string duplicate(World &world, const Step &step) {
    Slot from = world.slots[step.slot], &to = world.slots[step.other_slot];
    if (step.slot == step.other_slot || world.in_use(step.other_slot)) return SKIPPED;
    int fd = -1;
    std::string line = world.idle(step.thread).run([&] {
        if (to.end) return outcome(fd = step.flag ? dup3(from.fd, to.fd, O_CLOEXEC) : dup2(from.fd, to.fd));
        return outcome(fd = step.flag ? fcntl(from.fd, F_DUPFD_CLOEXEC, 20) : dup(from.fd));
    });
    if (fd >= 0) {
        forget(world, to);
        to = {fd, from.end};
    }
    return line;
}

std::string shut_down(World &world, const Step &step) {
    auto [fd, end] = world.slots[step.slot];
    int how = step.flag ? SHUT_RDWR : SHUT_WR;
    if (end && end->is_socket()) {
        end->hung_up |= how == SHUT_RDWR;
        end->peer->hung_up |= end->is_stream();
    }
    return world.idle(step.thread).run([fd = fd, how] { return outcome(shutdown(fd, how)); });
}

int nonblock_by_fcntl(int fd, int on) { return fcntl(fd, F_SETFL, on ? O_NONBLOCK : 0); }
int nonblock_by_ioctl(int fd, int on) { return ioctl(fd, FIONBIO, &on); }

int receive_timeout(int fd, int on) {
    timeval limit = {0, on};
    return setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
}

// A change made by a child reaches the parent behind the back of anything that caches it.
template <int (*change)(int, int), bool by_child = false>
std::string configure(World &world, const Step &step) {
    const Slot &slot = world.slots[step.slot];
    if (slot.end && slot.end->has_reader) return SKIPPED;
    Job job = [&] { return outcome(change(slot.fd, step.flag)); };
    return world.idle(step.thread).run([&] { return by_child ? in_child(false, job) : job(); });
}

std::string get_flags(World &world, const Step &step) {
    int fd = world.slots[step.slot].fd;
    return world.idle(step.thread).run([&] { return outcome(fcntl(fd, step.flag ? F_GETFD : F_GETFL)); });
}

}  // namespace

const Operations DESCRIPTOR_OPERATIONS = {
    {"open-pipe", 4, "ts", open_link<Kind::PIPE>},
    {"open-eventfd", 2, "ts", open_link<Kind::EVENTFD>},
    {"open-unix", 4, "ts", open_link<Kind::UNIX_STREAM>},
    {"open-datagram", 2, "ts", open_link<Kind::UNIX_DATAGRAM>},
    {"open-tcp", 4, "ts", open_link<Kind::TCP>},
    {"close", 12, "tsf", close_slot},    // f1: with a TCP reset
    {"dup", 10, "tszf", duplicate},      // f1: close-on-exec
    {"shutdown", 5, "tsf", shut_down},   // f1: both directions
    {"get-flags", 6, "tsf", get_flags},  // f1: the descriptor's own
    {"fcntl-nonblock", 8, "tsf", configure<nonblock_by_fcntl>},
    {"ioctl-nonblock", 4, "tsf", configure<nonblock_by_ioctl>},
    {"receive-timeout", 2, "tsf", configure<receive_timeout>},
    {"fork-nonblock", 1, "tsf", configure<nonblock_by_fcntl, true>},
    {"fork-receive-timeout", 1, "tsf", configure<receive_timeout, true>},
};
