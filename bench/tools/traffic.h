/* What the load generators share: their connections, the closed loop, and the latencies that it records. */
#pragma once
#include <sys/epoll.h>

#include "net.h"

enum { EVENTS_AT_ONCE = 256, STALL_SECONDS = 20 };

static const long SECOND = 1000000000, MILLISECOND = 1000000;

/* A generator numbers its clients, and defines these two. A client has one request in flight at most. */
static void start_request(long client, long due_ns);
/* True when these events ended the client's request. */
static bool advance(long client, uint32_t events);

static long port;
static int reconnect; /* a connection for each request */
static int spin;      /* never sleep, so that the server does not pay to wake this process */
static int poller;

static struct {
  long *ns;
  size_t count, capacity;
} latencies;

static void record_latency(long ns) {
  if (latencies.count == latencies.capacity) {
    latencies.capacity = latencies.capacity ? latencies.capacity * 2 : 1 << 20;
    if (!(latencies.ns = reallocarray(latencies.ns, latencies.capacity, sizeof(long)))) err(1, "reallocarray");
  }
  latencies.ns[latencies.count++] = ns;
}

static void set_quick_ack(int fd, int is_on) {
  must(setsockopt(fd, IPPROTO_TCP, TCP_QUICKACK, &is_on, sizeof is_on), "TCP_QUICKACK");
}

static int open_connection(long client, int type) {
  int fd = new_socket(type | SOCK_NONBLOCK);
  /* Connecting costs a client more than a server. Letting the request end the handshake saves a packet. */
  if (reconnect) set_quick_ack(fd, false);
  dial(fd, port);
  if (type == SOCK_STREAM && !reconnect) set_nodelay(fd);
  struct epoll_event event = {EPOLLIN | EPOLLOUT | EPOLLET, {.u64 = client}};
  if (type == SOCK_DGRAM) event.events &= ~EPOLLOUT; /* it would fire after every datagram */
  must(epoll_ctl(poller, EPOLL_CTL_ADD, fd, &event), "epoll_ctl");
  return fd;
}

/* Closing with a reset leaves no port in TIME_WAIT. */
static void reset_on_close(int fd) {
  struct linger reset = {.l_onoff = 1};
  must(setsockopt(fd, SOL_SOCKET, SO_LINGER, &reset, sizeof reset), "SO_LINGER");
}

static void give_up_if_stalled(long since_ns, long waiting) {
  if (now_ns() - since_ns > STALL_SECONDS * SECOND)
    errx(1, "%ld requests got no reply in %d s", waiting, STALL_SECONDS);
}

/* Each reply is followed at once by that client's next request. The loop starts and ends with nothing in
 * flight, so the count is exact and a starved request is not left out. */
static void closed_loop(long first, long count, long milliseconds) {
  long last_reply = now_ns(), end = last_reply + milliseconds * MILLISECOND;
  latencies.count = 0;
  for (long client = first; client < first + count; client++) start_request(client, now_ns());
  for (long waiting = count; waiting;) {
    struct epoll_event ready[EVENTS_AT_ONCE];
    int events = epoll_wait(poller, ready, COUNT(ready), spin ? 0 : 1000);
    if (events <= 0) give_up_if_stalled(last_reply, waiting);
    for (int i = 0; i < events; i++) {
      if (!advance(ready[i].data.u64, ready[i].events)) continue;
      if ((last_reply = now_ns()) < end) start_request(ready[i].data.u64, last_reply);
      else waiting--;
    }
  }
}
