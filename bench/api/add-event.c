/* Adds an event for a pipe that is ready, and holds until it fires. */
#include "api.h"

static void operation(long count) {
  int ends[2];
  must(pipe(ends), "pipe");
  for (long i = 0; i < count; i++) {
    check(eastio_add_event(io, ends[1], EASTIO_WRITE, NULL, NULL));
    check(eastio_fiber_hold());
  }
  close(ends[0]), close(ends[1]);
}

int main(int argc, char **argv) { time_operation(operation, start(argc, argv)); }
