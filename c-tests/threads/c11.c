// <threads.h> reaches thread creation without passing through pthread_create.
#include "check.h"
#include <threads.h>

enum { THREADS = 200 };
static mtx_t mutex;
static cnd_t changed;
static tss_t storage;
static int turn;

static int take_turn(void *index) {
    CHECK_EQ(is_fiber(), on_fibers());
    CHECK_EQ(tss_set(storage, index), thrd_success);
    mtx_lock(&mutex);
    while (turn != AS_INT(index)) cnd_wait(&changed, &mutex);
    turn++;
    cnd_broadcast(&changed);
    mtx_unlock(&mutex);
    CHECK_EQ(thrd_sleep(&(struct timespec){0, 1000}, NULL), 0);
    thrd_yield();
    if (AS_INT(index) % 2) thrd_exit(-AS_INT(tss_get(storage)));
    return -AS_INT(tss_get(storage));
}

static void threads_take_turns(void) {
    mtx_init(&mutex, mtx_plain);
    cnd_init(&changed);
    tss_create(&storage, NULL);
    thrd_t threads[THREADS];
    for (int i = THREADS - 1; i >= 0; i--) {
        if (i == 0) wait_until_blocked(), check_few_kernel_threads();
        CHECK_EQ(thrd_create(&threads[i], take_turn, AS_POINTER(i)), thrd_success);
    }
    for (int i = 0, result; i < THREADS; i++) {
        CHECK_EQ(thrd_join(threads[i], &result), thrd_success);
        CHECK_EQ(result, -i);
    }
}

TEST(from_a_thread) { threads_take_turns(); }

TEST_ON_MAIN(as_the_first_thread_creation) { threads_take_turns(); }
