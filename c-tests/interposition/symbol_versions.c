// A program that was linked to old versions of glibc's functions gets them, with their own layouts.
#include "blocked.h"
#include "glibc.h"
#include <aio.h>

#define OLD_VERSION(function, ...)                                                                 \
    int old_##function(__VA_ARGS__);                                                               \
    __asm__(".symver old_" #function ", " #function "@GLIBC_2.2.5")

// An old condition variable is a pointer, and an old timer an int.
OLD_VERSION(pthread_cond_wait, void **, pthread_mutex_t *);
OLD_VERSION(pthread_cond_timedwait, void **, pthread_mutex_t *, const struct timespec *);
OLD_VERSION(pthread_cond_signal, void **);
OLD_VERSION(timer_create, clockid_t, struct sigevent *, int *);
OLD_VERSION(timer_gettime, int, struct itimerspec *);
OLD_VERSION(timer_delete, int);
OLD_VERSION(lio_listio, int, struct aiocb *const *, int, struct sigevent *);

static void check_with_hooks_off(const char *name) {
    Output output = run_self(name, (const char *[]){"EASTIO_HOOK=off", "EASTIO_TEST_FIBERS=0", NULL});
    CHECK_STR(output.err, "");
    CHECK_EQ(output.status, 0);
}

#define TEST_HOOKED_OR_NOT(name)                                                                   \
    TEST_ON_MAIN(name##_with_hooks_off) { check_with_hooks_off(#name); }                           \
    TEST(name)

static pthread_mutex_t mutex = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static void *condition[sizeof(pthread_cond_t) / sizeof(void *)];

static int wait_for_condition(void) {
    CHECK_EQ(pthread_mutex_lock(&mutex), 0);
    CHECK_EQ(old_pthread_cond_wait(condition, &mutex), 0);
    return pthread_mutex_unlock(&mutex);
}

TEST_HOOKED_OR_NOT(condition_variables) {
    Blocked *waiter = BLOCK(wait_for_condition);
    CHECK_EQ(old_pthread_cond_signal(condition), 0);
    CHECK_EQ(finish(waiter), 0);
    struct timespec soon = deadline_in(CLOCK_REALTIME, MS);
    CHECK_EQ(pthread_mutex_lock(&mutex), 0);
    CHECK_EQ(old_pthread_cond_timedwait(condition, &mutex, &soon), ETIMEDOUT);
    for (int i = 1; i < COUNT(condition); i++) CHECK(!condition[i]);
}

TEST_HOOKED_OR_NOT(timers) {
    int timer_and_neighbour[2] = {-1, 42};
    MUST(old_timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_notify = SIGEV_NONE}, timer_and_neighbour));
    CHECK_EQ(timer_and_neighbour[1], 42);
    MUST(old_timer_gettime(timer_and_neighbour[0], &(struct itimerspec){0}));
    MUST(old_timer_delete(timer_and_neighbour[0]));
}

// How the old version differs from the new depends on the glibc, so this asks which one it is.
TEST_HOOKED_OR_NOT(lists_of_requests) {
    CHECK_EQ(old_lio_listio, dlvsym(glibc_handle("librt.so.1"), "lio_listio", "GLIBC_2.2.5"));
    struct aiocb request = {.aio_fildes = temporary_file(), .aio_lio_opcode = LIO_WRITE, .aio_buf = "x", .aio_nbytes = 1,
                            .aio_sigevent = {.sigev_notify = SIGEV_NONE}};
    MUST(old_lio_listio(LIO_NOWAIT, &(struct aiocb *){&request}, 1, NULL));
    while (aio_error(&request) == EINPROGRESS) aio_suspend(&(const struct aiocb *){&request}, 1, NULL);
    CHECK_EQ(aio_return(&request), 1);
}
