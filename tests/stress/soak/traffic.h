// The driver's connections. Each sends a stream of its own and checks every byte of the echo.
#pragma once

#include <vector>

#include "../common/loopback.h"
#include "soak.h"

constexpr auto STALL_LIMIT = 15s;

class Traffic {
public:
    long bytes = 0, connections = 0, resets = 0, stalls = 0;

    Traffic(const Listener &listener, int count, long seed);
    void run_for(Clock::duration time);
    void wind_down() { winding_down = true; }  // finish the open connections, and make no more
    bool finished() const { return winding_down && open == 0; }

private:
    struct Peer {
        int fd = -1;
        long id = 0, goal = 0, sent = 0, received = 0;
        Style style = READ;
        bool greeted = false, shut = false;
        Clock::time_point progressed, next_burst, deaf_until, retires;
    };

    void dial(Peer &peer);
    void plan(Peer &peer);
    void pump(Peer &peer);
    void send_some(Peer &peer);
    void receive_some(Peer &peer);
    void on_closed(Peer &peer, const char *how);
    void hang_up(Peer &peer);

    const Listener &listener;
    std::vector<Peer> peers;
    Random random;
    int epoll, open = 0;
    bool winding_down = false;
};
