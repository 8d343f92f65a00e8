/* pthread_create and pthread_join that stop the program when they fail. */
#pragma once
#include <pthread.h>

#include "common.h"

static inline pthread_t start_thread(void *(*routine)(void *), void *argument) {
  pthread_t thread;
  int error = pthread_create(&thread, NULL, routine, argument);
  if (error) errx(1, "pthread_create: %s", strerror(error));
  return thread;
}

static inline void *join_thread(pthread_t thread) {
  void *result;
  int error = pthread_join(thread, &result);
  if (error) errx(1, "pthread_join: %s", strerror(error));
  return result;
}
