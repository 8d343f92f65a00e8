/* What every benchmark program needs: errors, arguments and the time. */
#pragma once
#include <err.h>
#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

static inline long must(long result, const char *what) {
  if (result < 0) err(1, "%s", what);
  return result;
}

static inline void *allocate(size_t count, size_t size) {
  void *memory = calloc(count, size);
  if (!memory) err(1, "calloc");
  return memory;
}

static inline long positive(const char *text) {
  char *end;
  long value = strtol(text, &end, 10);
  if (*end || value <= 0) errx(2, "'%s' is not a positive whole number", text);
  return value;
}

static inline long clock_ns(clockid_t clock) {
  struct timespec time;
  must(clock_gettime(clock, &time), "clock_gettime");
  return time.tv_sec * 1000000000 + time.tv_nsec;
}

static inline long now_ns(void) { return clock_ns(CLOCK_MONOTONIC); }

static inline int compare_longs(const void *left, const void *right) {
  long a = *(const long *)left, b = *(const long *)right;
  return (a > b) - (a < b);
}

/* Sorts the durations and prints their median and 99th percentile. */
static inline void print_percentiles(long *ns, size_t count) {
  qsort(ns, count, sizeof *ns, compare_longs);
  printf("p50_us=%.2f\np99_us=%.2f\n", ns[count / 2] / 1e3, ns[count * 99 / 100] / 1e3);
}
