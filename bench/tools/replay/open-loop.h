/* The open loop: requests fall due at random moments, however the server is doing. */
#pragma once
#include <math.h>
#include <poll.h>

#include "tools/traffic.h"

/* The gaps of a Poisson process. Every side gets the same ones. */
static long next_gap_ns(unsigned short seed[3], long per_second) {
  return -log(1 - erand48(seed)) * SECOND / per_second;
}

/* epoll_wait would round the time up to a millisecond. */
static void sleep_until_event(long deadline_ns) {
  long left = deadline_ns - now_ns();
  if (left <= 0) return;
  ppoll(&(struct pollfd){poller, POLLIN, 0}, 1, &(struct timespec){left / SECOND, left % SECOND}, NULL);
}

/* A request takes the client that has been free longest, or waits for one. Its latency counts from when it
 * was due, so a stall is charged to every request that it held up. Ends with nothing in flight. */
static void open_loop(long count, long milliseconds, long per_second) {
  unsigned short seed[3] = {1, 2, 3};
  long *free_clients = allocate(count, sizeof(long)); /* a ring */
  for (long client = 0; client < count; client++) free_clients[client] = client;
  long due = now_ns(), end = due + milliseconds * MILLISECOND, last_progress = due;
  latencies.count = 0;
  for (long started = 0, ended = 0; due < end || ended < started;) {
    for (long now = now_ns(); due < end && due <= now && started - ended < count;) {
      if (started == ended) last_progress = now;
      start_request(free_clients[started++ % count], due);
      due += next_gap_ns(seed, per_second);
    }
    if (!spin) sleep_until_event(due < end && started - ended < count ? due : now_ns() + SECOND);
    struct epoll_event ready[EVENTS_AT_ONCE];
    int events = epoll_wait(poller, ready, COUNT(ready), 0);
    if (events <= 0 && ended < started) give_up_if_stalled(last_progress, started - ended);
    for (int i = 0; i < events; i++) {
      if (!advance(ready[i].data.u64, ready[i].events)) continue;
      free_clients[ended++ % count] = ready[i].data.u64;
      last_progress = now_ns();
    }
  }
  free(free_clients);
}
