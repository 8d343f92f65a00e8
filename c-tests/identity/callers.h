// The kinds of thread that can make a call, and the company it can be made in.
#pragma once
#include "check.h"
#include "direct_call.h"
#include <semaphore.h>
#include <stdatomic.h>

static inline void *expect_fiber(void *result) {
    if (on_fibers()) CHECK(is_fiber());
    return result;
}

static inline void start_runtime(void) { join(spawn(expect_fiber, NULL)); }

// A main thread with this history may be run on the workers.
static inline void make_main_busy(void) {
    for (int i = 0; i < 600; i++) start_runtime();
}

// Runs on the main thread, once after one thread has come and gone and once after hundreds.
#define TEST_ON_EACH_MAIN(name)                                                                    \
    static void body_##name(void);                                                                 \
    TEST_ON_MAIN(name##_on_main) { start_runtime(), body_##name(); }                               \
    TEST_ON_MAIN(name##_on_busy_main) { make_main_busy(), body_##name(); }                         \
    static void body_##name(void)

// As TEST_ON_EACH_MAIN, and on a created thread too.
#define TEST_ON_EACH_THREAD(name)                                                                  \
    static void body_##name(void);                                                                 \
    TEST(name) { body_##name(); }                                                                  \
    TEST_ON_EACH_MAIN(name)

static inline void take(sem_t *semaphore) { MUST(TEMP_FAILURE_RETRY(sem_wait(semaphore))); }

// Polls for what no call can wait for. Failing here says more than the case's time limit does.
#define AWAIT(condition)                                                                           \
    for (int64_t give_up_at_ = now_ns() + 30000 * MS; !(condition); usleep(200))                   \
        if (now_ns() > give_up_at_) FAIL("%s never became true", #condition)

static inline pid_t kernel_thread_id(void) { return direct_call(SYS_gettid, 0, 0, 0, 0); }

// Gives a fiber a kernel thread of its own.
static inline void bind_to_kernel_thread(void) {
    sigset_t none;
    sigemptyset(&none);
    CHECK_ERRNO(sigtimedwait(&none, NULL, &(struct timespec){0, 0}), EAGAIN);
}

// Some limits count all of a user's processes. False if this one cannot have a user to itself.
static inline bool take_unused_user_id(void) { return setuid((1 << 30) + getpid()) == 0; }

__attribute__((noreturn)) static inline void *block_for_ever(void *unused) {
    (void)unused;
    for (;;) pause();
}

static inline void burn_cpu(int ms) {
    int64_t end = clock_ns(CLOCK_THREAD_CPUTIME_ID) + ms * MS;
    while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < end)
        for (volatile int i = 0; i < 20000; i++) {}
}

// Threads that stay blocked until dismissed. Each runs `check`, if any, before and after.
typedef struct {
    int size;
    void (*check)(void);
    sem_t arrived, dismissed;
    pthread_t *threads;
} Crowd;

static inline void *stand_in_crowd(void *argument) {
    Crowd *crowd = argument;
    if (crowd->check) crowd->check();
    sem_post(&crowd->arrived);
    take(&crowd->dismissed);
    if (crowd->check) crowd->check();
    return NULL;
}

static inline Crowd *gather(int size, void (*check)(void)) {
    Crowd *crowd = malloc(sizeof *crowd);
    *crowd = (Crowd){.size = size, .check = check, .threads = calloc(size, sizeof(pthread_t))};
    sem_init(&crowd->arrived, 0, 0);
    sem_init(&crowd->dismissed, 0, 0);
    for (int i = 0; i < size; i++) crowd->threads[i] = spawn(stand_in_crowd, crowd);
    for (int i = 0; i < size; i++) take(&crowd->arrived);
    return crowd;
}

static inline void dismiss(Crowd *crowd) {
    for (int i = 0; i < crowd->size; i++) sem_post(&crowd->dismissed);
    join_all(crowd->threads, crowd->size);
    free(crowd);
}

static inline void *receive_byte(void *fd) { return AS_POINTER(get_byte(AS_INT(fd))); }

// New threads share kernel threads, and both a descriptor and a timer can wake one.
static inline void check_runtime_works(void) {
    Crowd *crowd = gather(100, NULL);
    check_few_kernel_threads();
    Pair pair = unix_pair(SOCK_STREAM);
    pthread_t reader = spawn(receive_byte, AS_POINTER(pair.in));
    wait_until_blocked();
    sleep_ms(1);
    put_byte(pair.out, 'x');
    CHECK_EQ(join(reader), 'x');
    close_pair(pair);
    dismiss(crowd);
}
