// Steps that read and write.
#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/uio.h>

#include <algorithm>

#include "../common/kernel.h"
#include "world.h"

namespace {

using Transfer = ssize_t (*)(int fd, char *bytes, size_t size);

ssize_t plain_read(int fd, char *bytes, size_t size) { return read(fd, bytes, size); }
ssize_t plain_write(int fd, char *bytes, size_t size) { return write(fd, bytes, size); }
template <int flags>
ssize_t receive(int fd, char *bytes, size_t size) {
    return recv(fd, bytes, size, flags);
}
ssize_t quiet_send(int fd, char *bytes, size_t size) { return send(fd, bytes, size, MSG_NOSIGNAL); }

template <ssize_t (*call)(int, const iovec *, int)>
ssize_t in_halves(int fd, char *bytes, size_t size) {
    iovec halves[] = {{bytes, size / 2}, {bytes + size / 2, size - size / 2}};
    return call(fd, halves, 2);
}

std::string digest(const std::string &bytes) {
    return " #" + std::to_string(std::hash<std::string>()(bytes) % 100000);
}

std::string fresh_bytes(World &world, size_t size) {
    std::string bytes(size, 0);
    unsigned state = ++world.writes;
    for (char &byte : bytes) byte = (state = state * 1664525 + 1013904223) >> 24;
    return bytes;
}

// TCP may hold data back, and the next step must find it at the other end.
void await_delivery(const Slot &slot) {
    while (slot.end->kind == Kind::TCP && kernel::queue_length(slot.fd, SIOCOUTQNSD) &&
           !kernel::ready(slot.fd, 0))
        sched_yield();
}

constexpr int NOT_RECV = -1;

template <Transfer call, int flags = NOT_RECV>
std::string read_slot(World &world, const Step &step) {
    int fd = world.slots[step.slot].fd;
    End *end = world.slots[step.slot].end;
    if (end && (end->has_reader || end->pollers)) return SKIPPED;
    int size = end && end->kind == Kind::EVENTFD ? std::max(step.size, 8) : step.size;
    Job job = [=] {
        std::string bytes(size, 0), line = outcome(call(fd, bytes.data(), size));
        return line + digest(bytes);
    };
    Actor &actor = world.idle(step.thread);
    bool refused = !end || !end->readable || (flags != NOT_RECV && !end->is_socket());
    if (refused || flags == MSG_DONTWAIT || !kernel::waits_for_ever(fd)) return actor.run(job);

    bool wants_all = flags == MSG_WAITALL && end->is_stream();
    long queued = wants_all ? kernel::queue_length(fd, FIONREAD) : 0, wanted = wants_all ? size : 1;
    if (queued >= wanted || kernel::ready(fd, wants_all ? POLLRDHUP : POLLIN)) return actor.run(job);
    if (!world.can_wait()) return SKIPPED;

    long start = end->received - queued;
    Wait wait{Wait::RESTARTS, [=] { return end->hung_up || end->received - start >= wanted; }, {step.slot}};
    wait.half_done = [=] { return end->received > start; };
    wait.afterwards = [=] { end->has_reader = false; };
    end->has_reader = true;
    return actor.leave_in(job, wait);
}

template <int flags>
constexpr auto recv_slot = read_slot<receive<flags>, flags>;

template <Transfer call, bool by_child = false>
std::string write_slot(World &world, const Step &step) {
    const Slot &slot = world.slots[step.slot];
    if (slot.end && slot.end->writable && !kernel::ready(slot.fd, POLLOUT)) return SKIPPED;
    std::string bytes = fresh_bytes(world, step.size);
    if (slot.end && slot.end->kind == Kind::EVENTFD) bytes = std::string(1, step.size) + std::string(7, 0);
    Job job = [&] { return outcome(call(slot.fd, bytes.data(), bytes.size())); };
    std::string line =
        world.idle(step.thread).run([&] { return by_child ? in_child(step.flag, job) : job(); });
    if (int written = atoi(line.c_str())) {
        slot.end->peer->received += written;
        await_delivery(slot);
    }
    return line;
}

// One write that is larger than the link's buffer, while another thread reads.
std::string stream(World &world, const Step &step) {
    const Slot &from = world.slots[step.slot], &to = world.slots[step.slot ^ 1];
    if (!from.end || from.end->peer != to.end || !from.end->writable || !from.end->is_stream())
        return SKIPPED;
    for (auto [fd, end] : {from, to})
        if (end->hung_up || end->has_reader || end->pollers || !kernel::waits_for_ever(fd)) return SKIPPED;
    std::string sent = fresh_bytes(world, step.size * 2048);
    std::string got(sent.size() + kernel::queue_length(to.fd, FIONREAD), 0);
    Actor &writer = world.idle(step.thread), &reader = world.idle(step.other_thread, &writer);
    reader.start([&] {
        for (ssize_t at = 0, count; at < ssize_t(got.size()); at += count)
            if ((count = read(to.fd, &got[at], got.size() - at)) <= 0) return outcome(count);
        return digest(got);
    });
    std::string line = writer.run([&] { return outcome(write(from.fd, sent.data(), sent.size())); });
    return line + reader.finish();
}

}  // namespace

const Operations IO_OPERATIONS = {
    {"read", 30, "tsn", read_slot<plain_read>},
    {"readv", 8, "tsn", read_slot<in_halves<readv>>},
    {"recv", 8, "tsn", recv_slot<0>},
    {"recv-peek", 5, "tsn", recv_slot<MSG_PEEK>},
    {"recv-dontwait", 5, "tsn", recv_slot<MSG_DONTWAIT>},
    {"recv-waitall", 10, "tsn", recv_slot<MSG_WAITALL>},
    {"write", 35, "tsn", write_slot<plain_write>},
    {"writev", 8, "tsn", write_slot<in_halves<writev>>},
    {"send-nosignal", 8, "tsn", write_slot<quiet_send>},
    {"fork-write", 2, "tsnf", write_slot<plain_write, true>},  // f1: from a new thread of the child
    {"stream", 4, "tusn", stream},
};
