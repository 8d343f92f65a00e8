// Mutexes whose owner the kernel or another process reads know that owner, and exclude the rest.
#include "kinds.h"

enum { CONTENDERS = 8, ROUNDS = 100 };
static int *counter;

static void *count(void *mutex) {
    for (int i = 0; i < ROUNDS; i++) {
        CHECK_EQ(lock(mutex), 0);
        int seen = *counter;
        if (i % 50 == 0) usleep(50);
        *counter = seen + 1;
        CHECK_EQ(unlock(mutex), 0);
    }
    return expect_fiber(NULL);
}

static int in_other_process(Routine routine, void *mutex) { return wait_for(in_process(routine, mutex)); }

static void check_ownership(int kind) {
    int (*stranger)(Routine, void *) = kind & SHARED ? in_other_process : on_thread;
    pthread_mutex_t *mutex = new_mutex(kind);
    CHECK_EQ(lock(mutex), 0);
    CHECK_EQ(stranger(try_lock, mutex), EBUSY);
    CHECK_EQ(stranger(lock_briefly, mutex), ETIMEDOUT);
    CHECK_EQ(stranger(unlock, mutex), EPERM);
    CHECK_EQ(lock(mutex), kind & RECURSIVE ? 0 : EDEADLK);
    if (kind & RECURSIVE) CHECK_EQ(unlock(mutex), 0);

    counter = NEW_SHARED(int);
    pid_t child = kind & SHARED ? in_process(count, mutex) : 0;
    pthread_t threads[CONTENDERS];
    for (int i = 0; i < CONTENDERS; i++) threads[i] = spawn(count, mutex);
    wait_until_blocked();
    CHECK_EQ(*counter, 0);
    CHECK_EQ(unlock(mutex), 0);
    for (int i = 0; i < CONTENDERS; i++) join(threads[i]);
    if (child) CHECK_EQ(wait_for(child), 0);
    CHECK_EQ(*counter, ROUNDS * (CONTENDERS + (child != 0)));
}

TEST_ON_EACH_THREAD(inheriting) { check_ownership(INHERITING | CHECKED); }
TEST_ON_EACH_THREAD(inheriting_recursive) { check_ownership(INHERITING | RECURSIVE); }
TEST_ON_EACH_THREAD(robust) { check_ownership(ROBUST | CHECKED); }
TEST_ON_EACH_THREAD(shared) { check_ownership(SHARED | CHECKED); }
TEST_ON_EACH_THREAD(shared_recursive) { check_ownership(SHARED | RECURSIVE); }
TEST_ON_EACH_THREAD(shared_robust_inheriting) { check_ownership(SHARED | ROBUST | INHERITING | CHECKED); }

// Sibling processes start from the same state, so their threads are the likeliest to get equal ids.
TEST_ON_MAIN(the_first_threads_of_two_processes_are_strangers) {
    pthread_mutex_t *mutex = new_mutex(SHARED | RECURSIVE);
    CHECK_EQ(in_other_process(lock, mutex), 0);
    CHECK_EQ(in_other_process(try_lock, mutex), EBUSY);
    CHECK_EQ(in_other_process(unlock, mutex), EPERM);
}

#if __GLIBC_PREREQ(2, 30)
static void *lock_by_clock(void *mutex) {
    struct timespec deadline = deadline_in(CLOCK_MONOTONIC, 2 * MS);
    return AS_POINTER(pthread_mutex_clocklock(mutex, CLOCK_MONOTONIC, &deadline));
}

TEST_ON_MAIN(clocklock_knows_the_owner_too) {
    pthread_mutex_t *mutex = new_mutex(SHARED | RECURSIVE), *robust = new_mutex(ROBUST);
    CHECK_EQ(in_other_process(lock_by_clock, mutex), 0);
    CHECK_EQ(in_other_process(lock_by_clock, mutex), ETIMEDOUT);
    CHECK_EQ(on_thread(lock_by_clock, robust), 0);
    CHECK_EQ(on_thread(lock_by_clock, robust), EOWNERDEAD);
}
#endif
