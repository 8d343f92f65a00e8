/* Two fibers yield in turn. */
#include "api.h"

static void keep_yielding(void *count) {
  for (long i = 0; i < (long)count / 2; i++) eastio_fiber_yield();
}

static void operation(long count) {
  eastio_fiber_t *partner = spawn(keep_yielding, (void *)count);
  keep_yielding((void *)count);
  check(eastio_fiber_join(partner));
}

int main(int argc, char **argv) { time_operation(operation, start(argc, argv)); }
