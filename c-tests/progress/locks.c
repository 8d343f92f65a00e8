// Threads that wait for locks leave their worker to others.
#include "check.h"
#include <semaphore.h>
#include <stdatomic.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static volatile int total;

static void add_slowly(void) {
    int before = total;
    usleep(100);
    total = before + 1;
}

static void *add_under_mutex(void *unused) {
    pthread_mutex_lock(&mutex);
    add_slowly();
    pthread_mutex_unlock(&mutex);
    return unused;
}

TEST(a_holder_sleeps_while_a_hundred_contend) {
    pthread_mutex_lock(&mutex);
    pthread_t *threads = spawn_all(100, add_under_mutex);
    wait_until_blocked();
    check_few_kernel_threads();
    pthread_mutex_unlock(&mutex);
    join_all(threads, 100);
    CHECK_EQ(total, 100);
}

static void *read_then_add(void *unused) {
    pthread_rwlock_rdlock(&rwlock);
    int before = total;
    usleep(100);
    CHECK_EQ(total, before);
    pthread_rwlock_unlock(&rwlock);
    pthread_rwlock_wrlock(&rwlock);
    add_slowly();
    pthread_rwlock_unlock(&rwlock);
    return unused;
}

TEST(readers_and_writers_exclude_each_other) {
    join_all(spawn_all(100, read_then_add), 100);
    CHECK_EQ(total, 100);
}

static Pair slots[4];
static int free_slots;

static void *do_io_in_a_slot(void *index) {
    pthread_mutex_lock(&mutex);
    while (free_slots == 0) pthread_cond_wait(&changed, &mutex);
    Pair slot = slots[--free_slots];
    pthread_mutex_unlock(&mutex);
    put_byte(slot.out, AS_INT(index) % 128);
    sched_yield();
    CHECK_EQ(get_byte(slot.in), AS_INT(index) % 128);
    pthread_mutex_lock(&mutex);
    slots[free_slots++] = slot;
    pthread_cond_signal(&changed);
    pthread_mutex_unlock(&mutex);
    return AS_POINTER(1);
}

TEST(a_thousand_threads_share_four_slots) {
    pthread_t *threads = spawn_all(1000, do_io_in_a_slot);
    wait_until_blocked();
    check_few_kernel_threads();
    pthread_mutex_lock(&mutex);
    while (free_slots < COUNT(slots)) slots[free_slots++] = tcp_pair();
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&mutex);
    CHECK_EQ(join_all(threads, 1000), 1000);
}

static sem_t tokens;
static atomic_int posting = 1;

static void *take_with_tiny_timeouts(void *unused __attribute__((unused))) {
    for (int taken = 0;;) {
        bool last_try = !posting;
        struct timespec soon = deadline_in(CLOCK_REALTIME, 20000);
        if (sem_timedwait(&tokens, &soon) == 0) taken++;
        else if (errno != ETIMEDOUT) FAIL("sem_timedwait failed");
        else if (last_try) return AS_POINTER(taken);
    }
}

TEST(wakes_race_with_timeouts) {
    sem_init(&tokens, 0, 0);
    pthread_t *threads = spawn_all(4, take_with_tiny_timeouts);
    for (int i = 0; i < 2000; i++) {
        sem_post(&tokens);
        if (i % 4 == 0) usleep(10);
    }
    posting = 0;
    CHECK_EQ(join_all(threads, 4), 2000);
}
