// Threads compute in one function under gperftools' profiler, while the main thread waits.
#include <gperftools/profiler.h>
#include <sched.h>
#include <time.h>

#include "crew.h"

// The linker marks the ends of a section.
extern char __start_hot_code[], __stop_hot_code[];

__attribute__((noinline, section("hot_code"))) static void compute(void) {
  for (volatile int step = 0; step < 1000000; step++) {}
}

static void work(int index) {
  (void)index;
  crew_meet();
  while (clock() < 2 * CLOCKS_PER_SEC) {
    compute();
    sched_yield();
  }
}

int main(void) {
  printf("hot code: %p %p\n", (void *)__start_hot_code, (void *)__stop_hot_code);
  CHECK(ProfilerStart("profile"), "the profiler did not start");
  crew_start(work);
  crew_meet();
  crew_await_work();
  ProfilerStop();
  crew_finish();
}
