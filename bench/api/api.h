/* What the C API's workloads share. */
#pragma once
#include <eastio.h>

#include "harness.h"

#define ANY EASTIO_ANY_WORKER
static eastio_iomanager_t *io;

static inline void check(int error) {
  if (error) errx(1, "%s", strerror(error));
}

static inline eastio_fiber_t *spawn(eastio_callback_t body, void *argument) {
  eastio_fiber_t *fiber;
  check(eastio_fiber_spawn(io, ANY, body, argument, 0, NULL, &fiber));
  return fiber;
}

/* Moves the main thread to the workers, and returns the workload's number. */
static inline long start(int argc, char **argv) {
  if (argc < 3) errx(2, "usage: WORKLOAD NUMBER");
  io = eastio_iomanager_default();
  check(eastio_switch_to(io, ANY));
  return positive(argv[2]);
}
