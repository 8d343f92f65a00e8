/* What a process holds: kernel threads, and memory with the kernel's share. */
#pragma once
#include "common.h"

enum { KERNEL_STACK_KB = 16 }; /* on x86-64 */

struct footprint {
  long kernel_threads, memory_kb;
};

static inline struct footprint footprint_of(pid_t pid) {
  char path[64], line[256];
  long resident = 0, page_tables = 0, threads = 0;
  snprintf(path, sizeof path, "/proc/%d/status", pid);
  FILE *status = fopen(path, "r");
  if (!status) err(1, "%s", path);
  while (fgets(line, sizeof line, status)) {
    sscanf(line, "VmRSS: %ld", &resident);
    sscanf(line, "VmPTE: %ld", &page_tables);
    sscanf(line, "Threads: %ld", &threads);
  }
  fclose(status);
  if (!resident) errx(1, "process %d has ended", pid);
  return (struct footprint){threads, resident + page_tables + threads * KERNEL_STACK_KB};
}

static inline void print_footprint(pid_t pid) {
  struct footprint held = footprint_of(pid);
  printf("kernel_threads=%ld\nmemory_kb=%ld\n", held.kernel_threads, held.memory_kb);
}
