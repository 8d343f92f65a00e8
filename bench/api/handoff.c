/* One fiber schedules another and holds. */
#include "api.h"

static long rounds;

static void answer(void *asker) {
  for (long i = 0; i < rounds; i++) check(eastio_fiber_hold()), check(eastio_schedule_fiber(asker));
}

static void operation(long count) {
  rounds = count / 2;
  eastio_fiber_t *partner = spawn(answer, eastio_fiber_current());
  for (long i = 0; i < rounds; i++) check(eastio_schedule_fiber(partner)), check(eastio_fiber_hold());
  check(eastio_fiber_join(partner));
}

int main(int argc, char **argv) { time_operation(operation, start(argc, argv)); }
