/* Runs a command on the first or the last CPU that this process may use. */
#include <sched.h>

#include "common.h"

int main(int argc, char **argv) {
  if (argc < 3 || (strcmp(argv[1], "first") && strcmp(argv[1], "last"))) errx(2, "usage: first|last COMMAND...");
  cpu_set_t cpus;
  must(sched_getaffinity(0, sizeof cpus, &cpus), "sched_getaffinity");
  bool first = !strcmp(argv[1], "first");
  for (int i = 0; CPU_COUNT(&cpus) > 1; i++) CPU_CLR(first ? CPU_SETSIZE - 1 - i : i, &cpus);
  must(sched_setaffinity(0, sizeof cpus, &cpus), "sched_setaffinity");
  execvp(argv[2], argv + 2);
  err(127, "%s", argv[2]);
}
