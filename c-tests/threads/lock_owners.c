// A lock belongs to the thread that took it, whichever kernel thread runs it.
#include "check.h"

static pthread_mutex_t recursive = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static pthread_mutex_t checked = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;

static void *relock_after_blocking(void *unused) {
    static volatile int holders;
    for (int round = 0; round < 20; round++) {
        CHECK_EQ(pthread_mutex_lock(&recursive), 0);
        CHECK_EQ(++holders, 1);
        usleep(50);
        CHECK_EQ(pthread_mutex_trylock(&recursive), 0);
        sched_yield();
        holders--;
        CHECK_EQ(pthread_mutex_unlock(&recursive), 0);
        CHECK_EQ(pthread_mutex_unlock(&recursive), 0);
        CHECK_EQ(pthread_mutex_unlock(&recursive), EPERM);
    }
    return unused;
}

TEST(a_recursive_mutex_stays_owned) { join_all(spawn_all(16, relock_after_blocking), 16); }

static void *act_as_stranger(void *unused) {
    CHECK_EQ(pthread_mutex_unlock(&checked), EPERM);
    CHECK_EQ(pthread_mutex_trylock(&recursive), EBUSY);
    CHECK(ftrylockfile(stdout) != 0);
    struct timespec soon = deadline_in(CLOCK_REALTIME, MS);
    CHECK_EQ(pthread_rwlock_timedwrlock(&rwlock, &soon), ETIMEDOUT);
    return unused;
}

TEST(strangers_are_refused_and_owners_recognised) {
    pthread_mutex_lock(&checked);
    pthread_mutex_lock(&recursive);
    pthread_rwlock_wrlock(&rwlock);
    flockfile(stdout);
    join_all(spawn_all(8, act_as_stranger), 8);
    CHECK_EQ(pthread_mutex_lock(&checked), EDEADLK);
    CHECK_EQ(pthread_rwlock_wrlock(&rwlock), EDEADLK);
    CHECK_EQ(pthread_mutex_unlock(&checked), 0);
    funlockfile(stdout);
}
