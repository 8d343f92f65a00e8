/* Loopback sockets. No benchmark listens on, or sends to, any other address. */
#pragma once
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <sys/socket.h>

#include "common.h"

static inline struct sockaddr_in loopback(int port) {
  return (struct sockaddr_in){
      .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

static inline int new_socket(int type) { return must(socket(AF_INET, type, 0), "socket"); }

static inline void set_nodelay(int fd) {
  must(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)), "TCP_NODELAY");
}

/* Opens a server's socket on a free port, and prints the port. */
static inline int open_server(int type) {
  signal(SIGPIPE, SIG_IGN);
  int fd = new_socket(type);
  struct sockaddr_in address = loopback(0);
  must(bind(fd, &address, sizeof address), "bind");
  if ((type & ~SOCK_NONBLOCK) == SOCK_STREAM) must(listen(fd, SOMAXCONN), "listen");
  must(getsockname(fd, &address, &(socklen_t){sizeof address}), "getsockname");
  printf("%d\n", ntohs(address.sin_port));
  fflush(stdout);
  return fd;
}

static inline int dial(int fd, int port) {
  struct sockaddr_in address = loopback(port);
  if (connect(fd, &address, sizeof address) && errno != EINPROGRESS) err(1, "connect");
  return fd;
}

/* Sends one datagram back. False when a non-blocking socket had none. */
static inline bool echo_datagram(int fd, char *buffer, size_t size) {
  struct sockaddr_in from;
  ssize_t got = recvfrom(fd, buffer, size, 0, &from, &(socklen_t){sizeof from});
  if (got < 0 && errno == EAGAIN) return false;
  must(sendto(fd, buffer, must(got, "recvfrom"), 0, &from, sizeof from), "sendto");
  return true;
}
