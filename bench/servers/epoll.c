/* The floor: a hand-written event loop that spends one read and one write on a request. */
#include <sys/epoll.h>

#include "net.h"

/* What is read from a connection goes to its peer, which for an echo is itself. */
static struct connection {
  bool open;
  int peer;
  char *unsent; /* what the socket would not take yet */
  size_t unsent_size;
} *connections;

static int poller;
static char *buffer;
static size_t buffer_size;

static void watch(int operation, int fd, unsigned events) {
  must(epoll_ctl(poller, operation, fd, &(struct epoll_event){events, {.fd = fd}}), "epoll_ctl");
}

static void add(int fd, int peer) {
  set_nodelay(fd);
  connections[fd] = (struct connection){.open = true, .peer = peer};
  watch(EPOLL_CTL_ADD, fd, EPOLLIN);
}

static void drop(int fd) {
  if (!connections[fd].open) return;
  connections[fd].open = false;
  free(connections[fd].unsent);
  close(fd);
  drop(connections[fd].peer);
}

/* A connection is not read while its peer is behind. */
static void update_interest(int fd) {
  const struct connection *self = &connections[fd];
  watch(EPOLL_CTL_MOD, fd, (self->unsent ? EPOLLOUT : 0) | (connections[self->peer].unsent ? 0 : EPOLLIN));
}

static void deliver(int fd, const char *data, size_t size) {
  struct connection *self = &connections[fd];
  ssize_t sent = write(fd, data, size);
  if (sent < 0 && errno != EAGAIN) return drop(fd);
  size_t left = sent < 0 ? size : size - sent;
  char *earlier = self->unsent;
  self->unsent = left ? memcpy(allocate(left, 1), data + size - left, left) : NULL;
  self->unsent_size = left;
  if (!earlier != !left) {
    update_interest(fd);
    if (self->peer != fd) update_interest(self->peer);
  }
  free(earlier);
}

static void on_ready(int fd, unsigned events) {
  const struct connection *self = &connections[fd];
  if (self->open && events & EPOLLOUT && self->unsent) deliver(fd, self->unsent, self->unsent_size);
  if (!self->open || !(events & ~EPOLLOUT) || connections[self->peer].unsent) return;
  ssize_t got = read(fd, buffer, buffer_size);
  if (got > 0) deliver(self->peer, buffer, got);
  else if (got == 0 || errno != EAGAIN) drop(fd);
}

static void accept_all(int listener, int upstream_port) {
  for (int fd; (fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK)) >= 0;) {
    int peer = upstream_port ? dial(new_socket(SOCK_STREAM | SOCK_NONBLOCK), upstream_port) : fd;
    add(fd, peer);
    if (peer != fd) add(peer, fd);
  }
  if (errno != EAGAIN) err(1, "accept");
}

int main(int argc, char **argv) {
  bool echo = argc == 3 && !strcmp(argv[1], "echo"), udp = argc == 3 && !strcmp(argv[1], "udp");
  bool proxy = argc == 4 && !strcmp(argv[1], "proxy");
  if (!echo && !udp && !proxy) errx(2, "usage: echo|udp|proxy BUFFER_BYTES [UPSTREAM_PORT]");
  int upstream_port = proxy ? positive(argv[3]) : 0;
  buffer_size = positive(argv[2]);
  buffer = allocate(buffer_size, 1);
  connections = allocate(sysconf(_SC_OPEN_MAX), sizeof *connections);
  poller = must(epoll_create1(0), "epoll_create1");
  int server = open_server((udp ? SOCK_DGRAM : SOCK_STREAM) | SOCK_NONBLOCK);
  watch(EPOLL_CTL_ADD, server, EPOLLIN);

  for (struct epoll_event ready[256];;) {
    int count = epoll_wait(poller, ready, COUNT(ready), -1);
    for (int i = 0; i < count; i++) {
      if (ready[i].data.fd != server) on_ready(ready[i].data.fd, ready[i].events);
      else if (!udp) accept_all(server, upstream_port);
      else while (echo_datagram(server, buffer, buffer_size)) continue;
    }
  }
}
