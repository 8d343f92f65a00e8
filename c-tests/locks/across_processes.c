// Process-shared conditions, rwlocks, barriers, semaphores and futexes wake another process.
#include "kinds.h"
#include <linux/futex.h>

enum { ROUNDS = 100 };
static pthread_mutex_t *mutex;
static pthread_cond_t *condition;
static pthread_barrier_t *barrier;
static sem_t *semaphores[2];
static atomic_int *turn;

// Side 0 is the caller, and side 1 a thread of a child.
static void take_turns(Routine play) {
    turn = NEW_SHARED(atomic_int);
    pid_t child = in_process(play, AS_POINTER(1));
    play(AS_POINTER(0));
    CHECK_EQ(wait_for(child), 0);
    CHECK_EQ(*turn, 2 * ROUNDS);
}

static void *by_condition(void *side) {
    CHECK_EQ(lock(mutex), 0);
    for (int i = 0; i < ROUNDS; i++) {
        while (*turn % 2 != AS_INT(side)) CHECK_EQ(pthread_cond_wait(condition, mutex), 0);
        ++*turn;
        pthread_cond_signal(condition);
    }
    return unlock(mutex);
}

TEST_ON_EACH_THREAD(a_condition) {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_cond_init(condition = NEW_SHARED(pthread_cond_t), &attributes);
    mutex = new_mutex(SHARED | CHECKED);
    take_turns(by_condition);
}

static void *by_barrier(void *side) {
    for (int i = 0; i < 2 * ROUNDS; i++) {
        if (i % 2 == AS_INT(side)) CHECK_EQ((*turn)++, i);
        pthread_barrier_wait(barrier);
    }
    return NULL;
}

TEST_ON_EACH_THREAD(a_barrier) {
    pthread_barrierattr_t attributes;
    pthread_barrierattr_init(&attributes);
    pthread_barrierattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(barrier = NEW_SHARED(pthread_barrier_t), &attributes, 2);
    take_turns(by_barrier);
}

static void *by_semaphores(void *side) {
    for (int i = 0; i < ROUNDS; i++) {
        take(semaphores[AS_INT(side)]);
        CHECK_EQ((*turn)++ % 2, AS_INT(side));
        MUST(sem_post(semaphores[!side]));
    }
    return NULL;
}

TEST_ON_EACH_THREAD(unnamed_semaphores) {
    for (int side = 0; side < 2; side++) MUST(sem_init(semaphores[side] = NEW_SHARED(sem_t), true, !side));
    take_turns(by_semaphores);
}

TEST(named_semaphores) {
    char name[32];
    snprintf(name, sizeof name, "/eastio-test-%d", getpid());
    for (int side = 0; side < 2; side++) {
        semaphores[side] = sem_open(name, O_CREAT | O_EXCL, 0600, !side);
        if (semaphores[side] == SEM_FAILED) skip("a writable /dev/shm");
        sem_unlink(name);
    }
    take_turns(by_semaphores);
}

static void *by_futex(void *side) {
    for (int i = 0; i < ROUNDS; i++) {
        for (int seen; (seen = *turn) % 2 != AS_INT(side);) syscall(SYS_futex, turn, FUTEX_WAIT, seen, NULL);
        ++*turn;
        MUST(syscall(SYS_futex, turn, FUTEX_WAKE, 1));
    }
    return NULL;
}

TEST_ON_EACH_THREAD(a_futex) { take_turns(by_futex); }

static void *write_lock(void *rwlock) { return AS_POINTER(pthread_rwlock_wrlock(rwlock)); }

static void *read_lock_briefly(void *rwlock) {
    struct timespec deadline = deadline_in(CLOCK_REALTIME, 2 * MS);
    return AS_POINTER(pthread_rwlock_timedrdlock(rwlock, &deadline));
}

static pthread_rwlock_t *new_rwlock(void) {
    pthread_rwlockattr_t attributes;
    pthread_rwlockattr_init(&attributes);
    pthread_rwlockattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_rwlock_t *rwlock = NEW_SHARED(pthread_rwlock_t);
    pthread_rwlock_init(rwlock, &attributes);
    return rwlock;
}

TEST_ON_EACH_THREAD(a_rwlock) {
    pthread_rwlock_t *rwlock = new_rwlock();
    CHECK_EQ(write_lock(rwlock), 0);
    CHECK_EQ(write_lock(rwlock), EDEADLK);
    pid_t child = in_process(write_lock, rwlock);
    wait_until_process_blocked(child);
    CHECK_EQ(pthread_rwlock_unlock(rwlock), 0);
    CHECK_EQ(wait_for(child), 0);
}

TEST_ON_MAIN(a_rwlock_tells_the_first_threads_of_two_processes_apart) {
    pthread_rwlock_t *rwlock = new_rwlock();
    CHECK_EQ(wait_for(in_process(write_lock, rwlock)), 0);
    CHECK_EQ(wait_for(in_process(read_lock_briefly, rwlock)), ETIMEDOUT);
}
