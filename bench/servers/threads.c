/* An ordinary thread-per-connection echo server, in the styles that such servers are written in. */
#include <poll.h>

#include "net.h"
#include "thread.h"

enum { SPINNERS = 2, UDP_THREADS = 16, POLL_TIMEOUT_MS = 60000 };

static size_t buffer_size;
static int upstream_port;
static void (*serve)(int fd);

/* One read and one write. False at the end of the connection. */
static bool relay(int from, int to) {
  char buffer[buffer_size];
  ssize_t got = read(from, buffer, sizeof buffer);
  if (got < 0 && errno == EAGAIN) return true;
  return got > 0 && write(to, buffer, got) == got;
}

static void serve_blocking(int fd) {
  while (relay(fd, fd)) continue;
  close(fd);
}

/* Wakes every second while idle, as servers do to look at a shutdown flag. */
static void serve_with_timeout(int fd) {
  struct timeval second = {.tv_sec = 1};
  must(setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &second, sizeof second), "SO_RCVTIMEO");
  serve_blocking(fd);
}

static void serve_polling(int fd) {
  struct pollfd client = {.fd = fd, .events = POLLIN};
  while (poll(&client, 1, POLL_TIMEOUT_MS) > 0 && relay(fd, fd)) continue;
  close(fd);
}

static void serve_stdio(int fd) {
  char line[buffer_size];
  FILE *in = fdopen(fd, "r"), *out = fdopen(dup(fd), "w");
  if (!in || !out) err(1, "fdopen");
  while (fgets(line, sizeof line, in) && fputs(line, out) != EOF && fflush(out) != EOF) continue;
  fclose(in);
  fclose(out);
}

static void serve_proxy(int fd) {
  int upstream = dial(new_socket(SOCK_STREAM), upstream_port);
  set_nodelay(upstream);
  struct pollfd ends[] = {{.fd = fd, .events = POLLIN}, {.fd = upstream, .events = POLLIN}};
  while (poll(ends, 2, POLL_TIMEOUT_MS) > 0) {
    if (ends[0].revents && !relay(fd, upstream)) break;
    if (ends[1].revents && !relay(upstream, fd)) break;
  }
  close(upstream);
  close(fd);
}

static void *connection_thread(void *fd) {
  set_nodelay((long)fd);
  serve((long)fd);
  return NULL;
}

static void *udp_thread(void *fd) {
  char buffer[buffer_size];
  while (echo_datagram((long)fd, buffer, sizeof buffer)) continue;
  return NULL;
}

static void *spinner_thread(void *unused) {
  for (volatile unsigned long turns = 0;;) turns = turns + 1;
  return unused;
}

static const struct {
  const char *name;
  void (*serve)(int fd);
} STYLES[] = {{"echo", serve_blocking}, {"spinners", serve_blocking}, {"timeout", serve_with_timeout},
              {"poll", serve_polling},  {"stdio", serve_stdio},       {"proxy", serve_proxy}};

int main(int argc, char **argv) {
  if (argc < 3) errx(2, "usage: echo|spinners|timeout|poll|stdio|udp|proxy BUFFER_BYTES [UPSTREAM_PORT]");
  buffer_size = positive(argv[2]);
  if (argc > 3) upstream_port = positive(argv[3]);

  if (!strcmp(argv[1], "udp")) {
    long fd = open_server(SOCK_DGRAM);
    for (int i = 0; i < UDP_THREADS; i++) start_thread(udp_thread, (void *)fd);
    for (;;) pause();
  }
  if (!strcmp(argv[1], "spinners"))
    for (int i = 0; i < SPINNERS; i++) start_thread(spinner_thread, NULL);
  for (size_t i = 0; i < COUNT(STYLES); i++)
    if (!strcmp(argv[1], STYLES[i].name)) serve = STYLES[i].serve;
  if (!serve) errx(2, "no server style is called '%s'", argv[1]);

  for (int listener = open_server(SOCK_STREAM);;) {
    long fd = must(accept(listener, NULL, NULL), "accept");
    pthread_detach(start_thread(connection_thread, (void *)fd));
  }
}
