/* Many threads, parked on one condition variable. */
#pragma once
#include <sys/sysinfo.h>

#include "thread.h"

/* Kernel threads use up process ids, which the whole machine needs. */
enum { MAX_KERNEL_THREADS = 12000 };

static struct {
  pthread_mutex_t lock;
  pthread_cond_t arrival, release;
  long size, parked;
  bool released;
  pthread_t *threads;
} crowd = {.lock = PTHREAD_MUTEX_INITIALIZER,
           .arrival = PTHREAD_COND_INITIALIZER,
           .release = PTHREAD_COND_INITIALIZER};

static void *crowd_member(void *unused) {
  pthread_mutex_lock(&crowd.lock);
  if (++crowd.parked == crowd.size) pthread_cond_signal(&crowd.arrival);
  while (!crowd.released) pthread_cond_wait(&crowd.release, &crowd.lock);
  pthread_mutex_unlock(&crowd.lock);
  return unused;
}

/* Of the whole machine, modulo 65,536. Under eastio, /proc would count the process's fibers. */
static inline unsigned short kernel_threads(void) {
  struct sysinfo machine;
  must(sysinfo(&machine), "sysinfo");
  return machine.procs;
}

static inline void park_crowd(long size) {
  unsigned short before = kernel_threads();
  crowd.size = size;
  crowd.threads = allocate(size, sizeof *crowd.threads);
  for (long i = 0; i < size; i++) {
    if (i % 1024 == 0 && (short)(kernel_threads() - before) > MAX_KERNEL_THREADS)
      errx(1, "stopped at %ld of %ld threads, because they are kernel threads", i, size);
    crowd.threads[i] = start_thread(crowd_member, NULL);
  }
  pthread_mutex_lock(&crowd.lock);
  while (crowd.parked < size) pthread_cond_wait(&crowd.arrival, &crowd.lock);
  pthread_mutex_unlock(&crowd.lock);
}

static inline void release_crowd(void) {
  pthread_mutex_lock(&crowd.lock);
  crowd.released = true;
  pthread_cond_broadcast(&crowd.release);
  pthread_mutex_unlock(&crowd.lock);
  for (long i = 0; i < crowd.size; i++) join_thread(crowd.threads[i]);
  free(crowd.threads);
}
