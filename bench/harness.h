/* How a workload talks to the driver in scripts/bench/. */
#pragma once
#include "common.h"

enum { BATCH = 1024 }; /* every count of operations is a multiple of this */

/* Doubles the count until one batch lasts long enough, and prints that batch's cost per operation. */
static inline void time_operation(void (*operation)(long count), long milliseconds) {
  operation(BATCH); /* warm-up */
  for (long count = BATCH;; count *= 2) {
    long start = now_ns();
    operation(count);
    long elapsed = now_ns() - start;
    if (elapsed >= milliseconds * 1000000) return (void)printf("ns=%.2f\n", (double)elapsed / count);
  }
}

/* Waits while the driver looks at this process. */
static inline void checkpoint(const char *name) {
  puts(name);
  fflush(stdout);
  if (getchar() == EOF) errx(1, "the driver has gone");
}
