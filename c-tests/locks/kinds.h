// Making locks of each kind, in memory that child processes share.
#pragma once
#include "../identity/callers.h"
#include <sys/mman.h>

enum { ROBUST = 1, INHERITING = 2, SHARED = 4, CHECKED = 8, RECURSIVE = 16 };

#define NEW_SHARED(type) ((type *)MUST(mmap(NULL, sizeof(type), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0)))

static inline pthread_mutex_t *new_mutex(int kind) {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    if (kind & ROBUST) pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    if (kind & INHERITING) pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
    if (kind & SHARED) pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    if (kind & CHECKED) pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_ERRORCHECK);
    if (kind & RECURSIVE) pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
    pthread_mutex_t *mutex = NEW_SHARED(pthread_mutex_t);
    CHECK_EQ(pthread_mutex_init(mutex, &attributes), 0);
    return mutex;
}

// Thread routines that give the call's result.
static inline void *lock(void *mutex) { return AS_POINTER(pthread_mutex_lock(mutex)); }
static inline void *try_lock(void *mutex) { return AS_POINTER(pthread_mutex_trylock(mutex)); }
static inline void *unlock(void *mutex) { return AS_POINTER(pthread_mutex_unlock(mutex)); }

static inline void *lock_briefly(void *mutex) {
    struct timespec deadline = deadline_in(CLOCK_REALTIME, 2 * MS);
    return AS_POINTER(pthread_mutex_timedlock(mutex, &deadline));
}

static inline int on_thread(Routine routine, void *argument) { return join(spawn(routine, argument)); }

// Runs `routine` on the first thread that a new process creates, which exits with its result.
static inline pid_t in_process(Routine routine, void *argument) {
    pid_t child = MUST(fork());
    if (child != 0) return child;
    int result = on_thread(routine, argument);
    start_runtime();
    _exit(result);
}
