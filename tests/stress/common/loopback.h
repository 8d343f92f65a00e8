// TCP on the loopback interface, at a port that the kernel picks.
#pragma once

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "support.h"

template <class Value>
void set_option(int fd, int level, int name, Value value) {
    REQUIRE(setsockopt(fd, level, name, &value, sizeof value) == 0);
}

inline void reset_on_close(int fd) { set_option(fd, SOL_SOCKET, SO_LINGER, linger{1, 0}); }

inline int tcp_socket(int flags = 0) {
    int fd = socket(AF_INET, SOCK_STREAM | flags, 0);
    REQUIRE(fd >= 0);
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    return fd;
}

struct Listener {
    const int fd = tcp_socket();
    sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};

    Listener() {
        socklen_t size = sizeof address;
        REQUIRE(bind(fd, (sockaddr *)&address, size) == 0 && listen(fd, 4096) == 0);
        REQUIRE(getsockname(fd, (sockaddr *)&address, &size) == 0);
    }
    Listener(const Listener &) = delete;
    ~Listener() { close(fd); }
    int dial(int client) const { return connect(client, (const sockaddr *)&address, sizeof address); }
};
