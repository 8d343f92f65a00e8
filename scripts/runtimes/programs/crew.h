// What the C programs share: their threads, and the pause in which the harness counts them.
#include <errno.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

enum { THREADS = 64 };

#define CHECK(condition, ...) \
  ((condition) ? (void)0 : (fputs("wrong: ", stderr), fprintf(stderr, __VA_ARGS__), fputc('\n', stderr), _exit(1)))

static pthread_t crew[THREADS];
static pthread_barrier_t crew_barrier;
static void (*crew_work)(int index);

// The harness closes standard input once it has counted.
static inline void wait_to_be_counted(void) {
  puts("settled");
  fflush(stdout);
  char byte;
  while (read(STDIN_FILENO, &byte, 1) < 0 && errno == EINTR) {}
}

// Waits for the whole crew and the main thread.
static inline void crew_meet(void) { pthread_barrier_wait(&crew_barrier); }

static inline void *crew_member(void *index) {
  crew_work((int)(intptr_t)index);
  crew_meet();
  crew_meet();
  return NULL;
}

static inline void crew_start(void (*work)(int index)) {
  crew_work = work;
  pthread_barrier_init(&crew_barrier, NULL, THREADS + 1);
  for (intptr_t index = 0; index < THREADS; index++)
    CHECK(!pthread_create(&crew[index], NULL, crew_member, (void *)index), "cannot make a thread");
}

// Returns when every thread has done its work. The threads stay until crew_finish.
static inline void crew_await_work(void) { crew_meet(); }

static inline void crew_finish(void) {
  wait_to_be_counted();
  crew_meet();
  for (int index = 0; index < THREADS; index++) pthread_join(crew[index], NULL);
  puts("finished");
}
