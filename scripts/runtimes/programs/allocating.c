// Threads free each other's memory, and jemalloc's background thread gives it back to the kernel.
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "crew.h"

enum { BLOCKS = 64, ROUNDS = 5 };

static unsigned char *blocks[THREADS][BLOCKS];
static int (*mallctl)(const char *name, void *old, size_t *old_size, void *new, size_t new_size);

static uint64_t statistic(const char *name) {
  uint64_t value = 1;
  size_t size = sizeof value;
  CHECK(!mallctl("epoch", NULL, NULL, &value, size), "cannot refresh the statistics");
  CHECK(!mallctl(name, &value, &size, NULL, 0), "cannot read %s", name);
  return value;
}

static size_t size_of(int block) { return 16 + block * block * 16; }

static void work(int index) {
  int neighbour = (index + 1) % THREADS;
  for (int round = 0; round < ROUNDS; round++) {
    for (int block = 0; block < BLOCKS; block++) {
      CHECK(blocks[index][block] = malloc(size_of(block)), "malloc: %m");
      memset(blocks[index][block], index, size_of(block));
    }
    crew_meet();
    for (int block = 0; block < BLOCKS; block++) {
      unsigned char *bytes = blocks[neighbour][block];
      CHECK(bytes[0] == neighbour && !memcmp(bytes, bytes + 1, size_of(block) - 1), "a block was overwritten");
      free(bytes);
    }
    crew_meet();
  }
}

int main(void) {
  CHECK(mallctl = dlsym(RTLD_DEFAULT, "mallctl"), "jemalloc is not loaded");
  CHECK(statistic("stats.background_thread.num_threads"), "jemalloc has no background thread");
  crew_start(work);
  for (int round = 0; round < ROUNDS; round++) {
    crew_meet();
    CHECK(statistic("stats.allocated") > THREADS * size_of(BLOCKS), "jemalloc does not serve malloc");
    crew_meet();
  }
  crew_await_work();
  // No other thread allocates now, so only the background thread can purge. 4096 means all arenas.
  while (statistic("stats.arenas.4096.pdirty") > statistic("stats.arenas.4096.dirty_purged") / 10) usleep(20000);
  CHECK(statistic("stats.background_thread.num_runs"), "the background thread never ran");
  crew_finish();
}
