// Hand-offs lose no wake-up, and never run one thread twice at once.
#include "check.h"
#include <semaphore.h>
#include <stdatomic.h>

enum { THREADS = 16, TOKENS = 4 };
static sem_t turns[THREADS];
static atomic_int running[THREADS], passes[THREADS];
static int laps;

static void *pass_tokens(void *argument) {
    int index = AS_INT(argument);
    for (int lap = 0; lap < laps; lap++) {
        MUST(sem_wait(&turns[index]));
        CHECK_EQ(running[index]++, 0);
        CHECK_EQ(passes[index]++, lap);
        MUST(sem_post(&turns[(index + 1) % THREADS]));
        CHECK_EQ(--running[index], 0);
    }
    return NULL;
}

static void prepare_ring(int hand_offs) {
    laps = hand_offs / THREADS;
    for (int i = 0; i < THREADS; i++) sem_init(&turns[i], 0, i % (THREADS / TOKENS) == 0);
}

TEST(a_million_round_a_ring) {
    prepare_ring(on_fibers() ? 1000000 : 100000); // Kernel threads take too long for the million.
    join_all(spawn_all(THREADS, pass_tokens), THREADS);
}

TEST_ON_MAIN(with_the_main_thread_in_the_ring) {
    prepare_ring(50000);
    pthread_t *threads = spawn_all(THREADS - 1, pass_tokens);
    pass_tokens(AS_POINTER(THREADS - 1));
    join_all(threads, THREADS - 1);
}
