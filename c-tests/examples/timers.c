// A recurring timer that cancels itself, and a time limit that it keeps from firing.
#include "example.h"

static eastio_timer_t *ticker, *limit;
static _Atomic int ticks;

static void give_up(void *message) { errx(1, "%s", (char *)message); }

static void tick(void *last) {
    if (++ticks != (intptr_t)last) return;
    check(eastio_timer_cancel(ticker));
    check(eastio_timer_cancel(limit));
}

int main(void) {
    eastio_iomanager_t *io;
    check(eastio_iomanager_new(1, true, "timers", &io));
    check(eastio_timer_add(io, 60 * EASTIO_SECOND, false, give_up, "too slow", &limit));
    check(eastio_timer_add(io, 5 * EASTIO_MILLISECOND, true, tick, (void *)3, &ticker));
    check(eastio_iomanager_free(io)); // Returns once no timer is left.
    return ticks < 3;
}
