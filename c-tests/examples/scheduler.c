// Tasks that are tied to a worker never overlap, so its counter needs no lock.
#include "example.h"

enum { WORKERS = 3, TASKS = 1000 };

static void add_one(void *counters) { ((int *)counters)[eastio_worker_current()]++; }

static void run(bool use_caller) {
    eastio_iomanager_t *io;
    int counters[WORKERS] = {0};
    check(eastio_iomanager_new(WORKERS, use_caller, "counters", &io));
    for (int i = 0; i < WORKERS * TASKS; i++) check(eastio_schedule(io, i % WORKERS, add_one, counters));
    check(eastio_iomanager_stop(io)); // With use_caller, this thread runs worker 0's tasks here.
    check(eastio_iomanager_free(io));
    for (int i = 0; i < WORKERS; i++)
        if (counters[i] != TASKS) errx(1, "worker %d ran %d tasks", i, counters[i]);
}

int main(void) {
    run(false);
    run(true);
}
