/* How late threads wake from short sleeps. */
#include "thread.h"

enum { SLEEPERS = 100, SLEEP_NS = 2000000 };

static long naps;

static void *sleeper(void *results) {
  long *late_ns = results;
  for (long i = 0; i < naps; i++) {
    long start = now_ns();
    must(nanosleep(&(struct timespec){.tv_nsec = SLEEP_NS}, NULL), "nanosleep");
    if ((late_ns[i] = now_ns() - start - SLEEP_NS) < 0) errx(1, "a sleep ended %ld ns early", -late_ns[i]);
  }
  return NULL;
}

int main(int argc, char **argv) {
  if (argc != 3 || strcmp(argv[1], "sleep")) errx(2, "usage: sleep MILLISECONDS");
  naps = 1 + positive(argv[2]) * 1000000 / SLEEP_NS;
  long *late_ns = allocate(SLEEPERS * naps, sizeof *late_ns);
  pthread_t threads[SLEEPERS];
  for (int i = 0; i < SLEEPERS; i++) threads[i] = start_thread(sleeper, late_ns + i * naps);
  for (int i = 0; i < SLEEPERS; i++) join_thread(threads[i]);
  print_percentiles(late_ns, SLEEPERS * naps);
}
