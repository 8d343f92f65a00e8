// The kernel updates one rseq area per kernel thread, so a fiber must never trust its own.
#include "callers.h"
#include <dlfcn.h>
#include <stddef.h>

enum { RSEQ = 334, RSEQ_SIZE = 32, SIGNATURE = 0x53053053 };

static void expect_usable_cpu(void) {
    CHECK_OP(sched_getcpu(), >=, 0);
    CHECK_OP(sched_getcpu(), <, sysconf(_SC_NPROCESSORS_CONF));
}

TEST(sched_getcpu_works_and_binds_nothing) {
    Crowd *crowd = gather(100, expect_usable_cpu);
    check_few_kernel_threads();
    dismiss(crowd);
}

TEST_ON_EACH_THREAD(sched_getcpu_follows_the_thread) {
    cpu_set_t allowed, one;
    MUST(sched_getaffinity(0, sizeof allowed, &allowed));
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, &allowed)) continue;
        CPU_ZERO(&one);
        CPU_SET(cpu, &one);
        MUST(sched_setaffinity(0, sizeof one, &one));
        CHECK_EQ(sched_getcpu(), cpu);
    }
}

TEST(a_programs_own_rseq_area_is_refused_or_kept_true) {
    static _Alignas(RSEQ_SIZE) volatile int32_t area[RSEQ_SIZE / 4] = {-1, -1};
    if (syscall(RSEQ, area, RSEQ_SIZE, 0, SIGNATURE) == 0) CHECK(!on_fibers() && area[1] >= 0);
    else CHECK(errno == ENOSYS || (!on_fibers() && errno == EINVAL)); // glibc 2.35 registers first.
}

extern const ptrdiff_t __rseq_offset __attribute__((weak));
extern const unsigned __rseq_size __attribute__((weak));

TEST_ON_EACH_THREAD(glibc_advertises_its_area_only_if_that_is_kept_true) {
    if (!&__rseq_size || !&__rseq_offset) skip("glibc 2.35");
    const volatile int32_t *area = (int32_t *)((char *)__builtin_thread_pointer() + __rseq_offset);
    const volatile unsigned *sizes[] = {&__rseq_size, dlsym(RTLD_NEXT, "__rseq_size")};
    for (int i = 0; i < COUNT(sizes); i++) CHECK(*sizes[i] == 0 || area[1] >= 0);
}
