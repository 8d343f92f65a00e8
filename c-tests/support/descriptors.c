// Making and driving sockets, pipes and files.
#include "check.h"
#include <netinet/in.h>
#include <sys/stat.h>

int bound_socket(int family, int type) {
    int fd = MUST(socket(family, type, 0));
    struct sockaddr_in address = {.sin_family = family, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    // Given only a family, the kernel picks an abstract Unix address.
    MUST(bind(fd, (struct sockaddr *)&address, family == AF_UNIX ? sizeof(sa_family_t) : sizeof address));
    return fd;
}

int listener(int family, int backlog) {
    int fd = bound_socket(family, SOCK_STREAM);
    MUST(listen(fd, backlog));
    return fd;
}

int connect_to(int fd, int server) {
    struct sockaddr_storage address;
    socklen_t length = sizeof address;
    MUST(getsockname(server, (struct sockaddr *)&address, &length));
    return connect(fd, (struct sockaddr *)&address, length);
}

int client_of(int server) {
    int family;
    MUST(getsockopt(server, SOL_SOCKET, SO_DOMAIN, &family, &(socklen_t){sizeof family}));
    int fd = MUST(socket(family, SOCK_STREAM, 0));
    MUST(connect_to(fd, server));
    return fd;
}

Pair tcp_pair(void) {
    int server = listener(AF_INET, 1), out = client_of(server);
    int in = MUST(accept(server, NULL, NULL));
    close(server);
    return (Pair){in, out};
}

Pair udp_pair(void) {
    Pair pair = {bound_socket(AF_INET, SOCK_DGRAM), bound_socket(AF_INET, SOCK_DGRAM)};
    MUST(connect_to(pair.in, pair.out));
    MUST(connect_to(pair.out, pair.in));
    return pair;
}

Pair unix_pair(int type) {
    int fds[2];
    MUST(socketpair(AF_UNIX, type, 0, fds));
    return (Pair){fds[0], fds[1]};
}

Pair pipe_pair(void) {
    int fds[2];
    MUST(pipe(fds));
    return (Pair){fds[0], fds[1]};
}

Pair fifo_pair(void) {
    char directory[] = "/tmp/eastio-test-XXXXXX", path[64];
    CHECK(mkdtemp(directory));
    snprintf(path, sizeof path, "%s/fifo", directory);
    MUST(mkfifo(path, 0600));
    int in = MUST(open(path, O_RDONLY | O_NONBLOCK)), out = MUST(open(path, O_WRONLY));
    set_nonblocking(in, false);
    unlink(path);
    rmdir(directory);
    return (Pair){in, out};
}

void close_pair(Pair pair) {
    MUST(close(pair.in));
    MUST(close(pair.out));
}

int temporary_file(void) {
    char path[] = "/tmp/eastio-test-XXXXXX";
    int fd = MUST(mkstemp(path));
    unlink(path);
    return fd;
}

void put_byte(int fd, char byte) { CHECK_EQ(write(fd, &byte, 1), 1); }

char get_byte(int fd) {
    char byte;
    CHECK_EQ(read(fd, &byte, 1), 1);
    return byte;
}

void set_nonblocking(int fd, bool on) {
    int flags = MUST(fcntl(fd, F_GETFL));
    MUST(fcntl(fd, F_SETFL, on ? flags | O_NONBLOCK : flags & ~O_NONBLOCK));
}

void set_option(int fd, int level, int name, int value) {
    MUST(setsockopt(fd, level, name, &value, sizeof value));
}

void set_timeout(int fd, int name, int ms) {
    struct timeval timeout = {ms / 1000, ms % 1000 * 1000};
    MUST(setsockopt(fd, SOL_SOCKET, name, &timeout, sizeof timeout));
}

size_t fill(int fd) {
    static const char zeros[4096];
    size_t total = 0;
    set_nonblocking(fd, true);
    for (ssize_t written; (written = write(fd, zeros, sizeof zeros)) > 0;) total += written;
    CHECK_EQ(errno, EAGAIN);
    set_nonblocking(fd, false);
    return total;
}

void drain(int fd, size_t bytes) {
    char buffer[4096];
    while (bytes > 0) {
        ssize_t got = read(fd, buffer, bytes < sizeof buffer ? bytes : sizeof buffer);
        CHECK_OP(got, >, 0);
        bytes -= got;
    }
}
