// The GS base belongs to the thread, however it was set.
#include "../signals/handlers.h"
#include <asm/prctl.h>
#include <sys/auxv.h>

enum { THREADS = 100, HAS_FSGSBASE = 2 };
static long slots[THREADS];
static void (*set_base)(void *);
static pthread_barrier_t all_set;

static void set_by_instruction(void *base) {
    if (!(getauxval(AT_HWCAP2) & HAS_FSGSBASE)) skip("wrgsbase");
    __asm__ volatile("wrgsbase %0" : : "r"(base) : "memory");
}

static void set_by_call(void *base) { MUST(syscall(SYS_arch_prctl, ARCH_SET_GS, base)); }

static void expect_base(long *slot) {
    long *base, value;
    MUST(syscall(SYS_arch_prctl, ARCH_GET_GS, &base));
    CHECK_EQ(base, slot);
    *slot = thread_id();
    __asm__ volatile("mov %%gs:0, %0" : "=r"(value) : : "memory");
    CHECK_EQ(value, *slot);
}

static void *keep_own_base(void *index) {
    set_base(&slots[AS_INT(index)]);
    if (pthread_barrier_wait(&all_set)) check_few_kernel_threads();
    for (int round = 0; round < 10; round++) {
        round % 2 ? sched_yield() : usleep(100);
        expect_base(&slots[AS_INT(index)]);
    }
    return expect_fiber(NULL);
}

static void *expect_inherited(void *slot) { return expect_base(slot), expect_fiber(NULL); }

static void check_per_thread(void (*set)(void *)) {
    static long own;
    set_base = set;
    set_base(&own);
    pthread_barrier_init(&all_set, NULL, THREADS);
    join_all(spawn_all(THREADS, keep_own_base), THREADS);
    join(spawn(expect_inherited, &own));
    expect_base(&own);
}

TEST_ON_EACH_THREAD(set_by_wrgsbase) { check_per_thread(set_by_instruction); }
TEST_ON_EACH_THREAD(set_by_arch_prctl) { check_per_thread(set_by_call); }

HANDLER(move_base) {
    expect_base(&slots[0]);
    set_by_call(&slots[1]);
    sleep_ms(1);
}

TEST_ON_EACH_THREAD(a_signal_neither_resets_nor_restores_it) {
    handle(SIGUSR1, 0, move_base);
    set_by_call(&slots[0]);
    MUST(raise(SIGUSR1));
    expect_base(&slots[1]);
}
