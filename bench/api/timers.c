/* Adds a timer and cancels it, among a million that are pending. */
#include "api.h"

enum { PENDING = 1000000 };

static void too_soon(void *unused __attribute__((unused))) { errx(1, "a timer fired an hour early"); }

static eastio_timer_t *add(void) {
  eastio_timer_t *timer;
  check(eastio_timer_add(io, 3600 * EASTIO_SECOND + random(), false, too_soon, NULL, &timer));
  return timer;
}

static void operation(long count) {
  static long pending;
  for (; pending < PENDING; pending++) add();
  for (long i = 0; i < count; i++) check(eastio_timer_cancel(add()));
}

int main(int argc, char **argv) { time_operation(operation, start(argc, argv)); }
