#include "traffic.h"

#include <sys/epoll.h>

namespace {

constexpr long CHUNK = 16384;
constexpr int DIALS_PER_SWEEP = 100;  // well within the listener's backlog

// Depends on both the connection and the position, so a lost, repeated or crossed byte shows.
char stream_byte(long id, long position) {
    unsigned long mixed = (position + (id << 32)) * 0x9e3779b97f4a7c15;
    return ((mixed ^ mixed >> 32) * 0x9e3779b97f4a7c15) >> 56;
}

}  // namespace

Traffic::Traffic(const Listener &listener, int count, long seed)
    : listener(listener), peers(count), random(seed), epoll(epoll_create1(EPOLL_CLOEXEC)) {
    REQUIRE(epoll >= 0);
}

void Traffic::run_for(Clock::duration time) {
    for (auto end = Clock::now() + time; Clock::now() < end;) {
        int dials = 0;
        for (Peer &peer : peers)
            if (peer.fd >= 0) plan(peer);
            else if (!winding_down && dials++ < DIALS_PER_SWEEP) dial(peer);
        for (auto sweep = Clock::now() + 20ms; Clock::now() < sweep;) {
            epoll_event events[256];
            int count = epoll_wait(epoll, events, std::size(events), 10);
            for (int i = 0; i < count; i++) pump(*static_cast<Peer *>(events[i].data.ptr));
        }
    }
}

void Traffic::dial(Peer &peer) {
    peer = {};
    peer.fd = tcp_socket(SOCK_NONBLOCK | SOCK_CLOEXEC);
    peer.id = ++connections;
    peer.style = Style(random.below(STYLES));
    peer.progressed = Clock::now();
    peer.retires = peer.progressed + random.below(10'000) * 1ms;
    REQUIRE(listener.dial(peer.fd) == 0 || errno == EINPROGRESS);
    epoll_event event = {EPOLLIN | EPOLLOUT | EPOLLET, {&peer}};
    REQUIRE(epoll_ctl(epoll, EPOLL_CTL_ADD, peer.fd, &event) == 0);
    open++;
}

// Nothing new is sent while an echo is owed, since fresh data would cover up a lost wake-up.
void Traffic::plan(Peer &peer) {
    auto now = Clock::now();
    bool owed = peer.received < peer.goal || peer.shut || !peer.greeted;
    if (owed && now - peer.progressed > STALL_LIMIT)
        die("connection %ld (style %d) stalled: %ld of %ld bytes sent, %ld echoed%s", peer.id, peer.style,
            peer.sent, peer.goal, peer.received, peer.shut ? ", awaiting the server's close" : "");
    if (peer.deaf_until != Clock::time_point() && now >= peer.deaf_until) {
        peer.deaf_until = {};
        return random.one_in(4) ? (reset_on_close(peer.fd), resets++, hang_up(peer)) : pump(peer);
    }
    if (owed || now < peer.next_burst) return;

    peer.progressed = now;
    bool retiring = winding_down || now >= peer.retires;
    if (retiring && random.one_in(2)) {
        peer.shut = true;
        shutdown(peer.fd, SHUT_WR);
        return;
    }
    peer.goal += 1 + random.below(random.one_in(20) ? 64 << 10 : 512);
    peer.next_burst = now + random.below(800) * 1ms;
    if (!retiring && random.one_in(200)) {  // enough to block the server's write
        peer.goal += 512 << 10;
        peer.deaf_until = now + random.below(2000) * 1ms;
        stalls++;
    }
    send_some(peer);
    if (retiring && peer.fd >= 0) reset_on_close(peer.fd), resets++, hang_up(peer);
}

void Traffic::pump(Peer &peer) {
    if (peer.fd >= 0) send_some(peer);
    if (peer.fd >= 0 && peer.deaf_until == Clock::time_point()) receive_some(peer);
}

void Traffic::send_some(Peer &peer) {
    if (!peer.greeted) peer.greeted = send(peer.fd, &peer.style, 1, MSG_NOSIGNAL) == 1;
    while (peer.greeted && peer.sent < peer.goal) {
        char chunk[CHUNK];
        long size = std::min(CHUNK, peer.goal - peer.sent);
        for (long i = 0; i < size; i++) chunk[i] = stream_byte(peer.id, peer.sent + i);
        ssize_t count = send(peer.fd, chunk, size, MSG_NOSIGNAL);
        if (count < 0) return errno == EAGAIN ? void() : on_closed(peer, strerror(errno));
        peer.sent += count;
    }
}

void Traffic::receive_some(Peer &peer) {
    char chunk[CHUNK];
    ssize_t count;
    while ((count = read(peer.fd, chunk, sizeof chunk)) > 0) {
        for (long i = 0; i < count; i++, peer.received++)
            if (peer.received >= peer.sent || chunk[i] != stream_byte(peer.id, peer.received))
                die("connection %ld (style %d): wrong echo at byte %ld", peer.id, peer.style, peer.received);
        bytes += count;
        peer.progressed = Clock::now();
    }
    if (count == 0 && peer.shut) hang_up(peer);
    else if (count == 0 || errno != EAGAIN) on_closed(peer, count ? strerror(errno) : "end of file");
}

void Traffic::on_closed(Peer &peer, const char *how) {
    if (peer.style != CANCELLED)
        die("connection %ld (style %d) ended after %ld of %ld bytes: %s", peer.id, peer.style, peer.received,
            peer.goal, how);
    hang_up(peer);
}

void Traffic::hang_up(Peer &peer) {
    close(peer.fd);
    peer.fd = -1;
    open--;
}
