// A wake reaches waiters of every kind: parked, on the main thread, in generated code, in another process.
#include "blocked.h"
#include "direct_call.h"
#include "futex.h"
#include <sys/mman.h>

static int word, other, *shared;

static long unseen_futex(int *address, long operation, long value) { return direct_call(SYS_futex, (long)address, operation, value, 0); }

TEST(one_wake_serves_libc_and_unseen_waits) {
    Blocked *through_libc = BLOCK(futex_wait, &word, 0);
    Blocked *unseen[] = {BLOCK(unseen_futex, &word, FUTEX_WAIT_PRIVATE, 0),
                          BLOCK(unseen_futex, &word, FUTEX_WAIT_PRIVATE, 0)};
    CHECK_EQ(futex_wake(&word, 2), 2);
    CHECK_EQ(futex_wake(&word, 2), 1);
    CHECK_EQ(finish(through_libc), 0);
    for (int i = 0; i < COUNT(unseen); i++) CHECK_EQ(finish(unseen[i]), 0);
}

static void *requeue_and_wake(void *unused) {
    while (MUST(futex(&word, FUTEX_CMP_REQUEUE_PRIVATE, 0, AS_POINTER(1), &other, 0)) == 0) sched_yield();
    CHECK_EQ(futex_wake(&other, 1), 1);
    return unused;
}

TEST_ON_MAIN(the_main_thread_is_requeued_and_woken) {
    pthread_t waker = spawn(requeue_and_wake, NULL);
    CHECK_EQ(futex_wait(&word, 0), 0);
    join(waker);
}

static void wake_shared(void) {
    while (MUST(futex(shared, FUTEX_WAKE, 1, NULL, NULL, 0)) == 0) sched_yield();
}

static void wait_shared(void) { CHECK_EQ(futex(shared, FUTEX_WAIT, 0, NULL, NULL, 0), 0); }

TEST(shared_waits_cross_processes) {
    shared = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t child = fork_child(wake_shared);
    wait_shared();
    CHECK_EQ(wait_for(child), 0);
    child = fork_child(wait_shared);
    wake_shared();
    CHECK_EQ(wait_for(child), 0);
}

TEST(a_shared_wait_is_woken_through_another_mapping) {
    int file = temporary_file();
    MUST(ftruncate(file, 4096));
    int *alias = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    shared = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    Blocked *waiter = BLOCK(futex, alias, FUTEX_WAIT, 0, NULL, NULL, 0);
    wake_shared();
    CHECK_EQ(finish(waiter), 0);
}
