/* The cost of plain pthread operations. */
#include <sched.h>

#include "crowd.h"
#include "harness.h"

enum { CONTENDERS = 64, QUEUE_SLOTS = 16, READS_PER_WRITE = 15 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void check(bool holds, const char *what) {
  if (!holds) errx(1, "wrong result: %s", what);
}

static void *identity(void *value) { return value; }

static void create_join(long count) {
  for (long i = 0; i < count; i++)
    check(join_thread(start_thread(identity, (void *)i)) == (void *)i, "a thread's return value");
}

static void spawn(long count) {
  pthread_t threads[BATCH];
  for (long done = 0; done < count; done += BATCH) {
    for (long i = 0; i < BATCH; i++) threads[i] = start_thread(identity, (void *)i);
    for (long i = 0; i < BATCH; i++) check(join_thread(threads[i]) == (void *)i, "a thread's return value");
  }
}

static long share; /* operations for each member of the team */

/* Splits the operations between the caller and `size - 1` new threads. Each gets its index. */
static void run_team(void *(*member)(void *), long size, long count) {
  pthread_t threads[size];
  share = count / size;
  for (long i = 1; i < size; i++) threads[i] = start_thread(member, (void *)i);
  member(0);
  for (long i = 1; i < size; i++) join_thread(threads[i]);
}

static bool signals_locked; /* whether the signal comes before the unlock, as in most programs */

static void *take_turns(void *index) {
  static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
  static long turn;
  for (long i = 0; i < share; i++) {
    pthread_mutex_lock(&lock);
    while (turn != (long)index) pthread_cond_wait(&changed, &lock);
    turn = !turn;
    if (signals_locked) pthread_cond_signal(&changed);
    pthread_mutex_unlock(&lock);
    if (!signals_locked) pthread_cond_signal(&changed);
  }
  return NULL;
}

static void handoff(long count) { run_team(take_turns, 2, count); }

static void handoff_locked(long count) {
  signals_locked = true;
  handoff(count);
}

static void *keep_yielding(void *unused) {
  for (long i = 0; i < share; i++) sched_yield();
  return unused;
}

static void yield(long count) { run_team(keep_yielding, 2, count); }

static long total;

static void *count_under_mutex(void *unused) {
  for (long i = 0; i < share; i++) {
    pthread_mutex_lock(&lock);
    total++;
    pthread_mutex_unlock(&lock);
  }
  return unused;
}

static void mutex(long count) {
  total = 0;
  run_team(count_under_mutex, CONTENDERS, count);
  check(total == count, "the count under a mutex");
}

static void *count_under_rwlock(void *unused) {
  static pthread_rwlock_t table = PTHREAD_RWLOCK_INITIALIZER;
  static volatile long changing;
  for (long i = 0; i < share; i++) {
    if (i % (READS_PER_WRITE + 1)) {
      pthread_rwlock_rdlock(&table);
      check(!changing, "a reader met a writer");
    } else {
      pthread_rwlock_wrlock(&table);
      changing = 1;
      total++;
      changing = 0;
    }
    pthread_rwlock_unlock(&table);
  }
  return unused;
}

static void rwlock(long count) {
  total = 0;
  run_team(count_under_rwlock, CONTENDERS, count);
  check(total == count / (READS_PER_WRITE + 1), "the count under a rwlock");
}

/* Odd members fill a bounded queue and even ones empty it. */
static void *use_queue(void *index) {
  static pthread_cond_t not_empty = PTHREAD_COND_INITIALIZER, not_full = PTHREAD_COND_INITIALIZER;
  static long slots[QUEUE_SLOTS], head, tail;
  bool producer = (long)index % 2;
  for (long i = 1; i <= share; i++) {
    pthread_mutex_lock(&lock);
    while (tail - head == (producer ? QUEUE_SLOTS : 0)) pthread_cond_wait(producer ? &not_full : &not_empty, &lock);
    if (producer) slots[tail++ % QUEUE_SLOTS] = i;
    else total += slots[head++ % QUEUE_SLOTS];
    pthread_mutex_unlock(&lock);
    pthread_cond_signal(producer ? &not_empty : &not_full);
  }
  return NULL;
}

static void queue(long count) {
  total = 0;
  run_team(use_queue, CONTENDERS, 2 * count); /* an item is put once and taken once */
  check(total == count * (share + 1) / 2, "the sum of the queued items");
}

static const struct {
  const char *name;
  void (*run)(long count);
} OPERATIONS[] = {{"create-join", create_join}, {"spawn", spawn},   {"handoff", handoff}, {"yield", yield},
                  {"mutex", mutex},             {"rwlock", rwlock}, {"queue", queue},
                  {"handoff-locked", handoff_locked}};

static void (*operation)(long count);

static void *measure(void *milliseconds) {
  time_operation(operation, (long)milliseconds);
  return NULL;
}

int main(int argc, char **argv) {
  bool from_main = argc == 4 && !strcmp(argv[3], "main");
  if (argc != 3 && argc != 4) errx(2, "usage: OPERATION MILLISECONDS [main|PARKED_THREADS]");
  for (size_t i = 0; i < COUNT(OPERATIONS); i++)
    if (!strcmp(argv[1], OPERATIONS[i].name)) operation = OPERATIONS[i].run;
  if (!operation) errx(2, "no operation is called '%s'", argv[1]);
  void *milliseconds = (void *)positive(argv[2]);

  if (argc == 4 && !from_main) park_crowd(positive(argv[3]));
  if (from_main) measure(milliseconds);
  else join_thread(start_thread(measure, milliseconds));
}
