// What the examples share. Each is its own client, over loopback, and fails if a reply is wrong.
#pragma once
#include <eastio.h>
#include <err.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static inline void check(int error) {
    if (error) errx(1, "%s", strerror(error));
}

static inline int listen_on_loopback(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(fd, (void *)&address, sizeof address) || listen(fd, 64)) err(1, "listen");
    return fd;
}

static inline int connect_to(int listener) {
    struct sockaddr_in address;
    if (getsockname(listener, (void *)&address, &(socklen_t){sizeof address})) err(1, "getsockname");
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    check(eastio_connect_timeout(fd, (void *)&address, sizeof address, 10 * EASTIO_SECOND));
    return fd;
}

static inline void say(int fd, const char *text) {
    if (write(fd, text, strlen(text)) < 0) err(1, "write");
}

static inline void expect(int fd, const char *text) {
    char reply[64] = "";
    if (recv(fd, reply, strlen(text), MSG_WAITALL) < 0 || strcmp(reply, text)) errx(1, "got \"%s\"", reply);
}
