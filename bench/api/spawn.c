/* Schedules a batch of tasks, one by one, and waits until all have run. */
#include "api.h"

static _Atomic long left;

static void task(void *waiter) {
  if (--left == 0) check(eastio_schedule_fiber(waiter));
}

static void operation(long count) {
  eastio_fiber_t *self = eastio_fiber_current();
  for (long done = 0; done < count; done += BATCH) {
    left = BATCH;
    for (int i = 0; i < BATCH; i++) check(eastio_schedule(io, ANY, task, self));
    check(eastio_fiber_hold());
  }
}

int main(int argc, char **argv) { time_operation(operation, start(argc, argv)); }
