/* Spawns a fiber and joins it. */
#include "api.h"

static void mark(void *runs) { ++*(long *)runs; }

static void operation(long count) {
  long runs = 0;
  for (long i = 0; i < count; i++) check(eastio_fiber_join(spawn(mark, &runs)));
  if (runs != count) errx(1, "%ld of %ld fibers ran", runs, count);
}

int main(int argc, char **argv) { time_operation(operation, start(argc, argv)); }
