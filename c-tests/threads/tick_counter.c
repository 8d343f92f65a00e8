// After PR_SET_TSC only the program's own use of the tick counter faults. The vDSO's clocks are such a use.
#include "../identity/callers.h"
#include <gnu/libc-version.h>
#include <sys/prctl.h>

static bool is_forbidden(void) {
    int mode;
    MUST(prctl(PR_GET_TSC, &mode));
    return mode == PR_TSC_SIGSEGV;
}

static void forbid_ticks(void) {
    if (strverscmp(gnu_get_libc_version(), "2.30") < 0) skip("a glibc whose new threads do not read the counter");
    if (prctl(PR_SET_TSC, (long)PR_TSC_SIGSEGV) != 0) skip("PR_SET_TSC");
}

static void expect_forbidden(void) { sleep_ms(1), CHECK(is_forbidden()); }
static void read_ticks(void) { CHECK_OP(__builtin_ia32_rdtsc(), !=, 0); }

static void check_threads_work(void) {
    expect_forbidden();
    dismiss(gather(20, expect_forbidden));
    make_main_busy();
    check_runtime_works();
    CHECK_EQ(wait_for(fork_child(read_ticks)), -SIGSEGV);
}

TEST_ON_MAIN(forbidden_before_the_first_thread) { forbid_ticks(), check_threads_work(); }

TEST_ON_EACH_THREAD(forbidden_later) {
    Crowd *earlier = gather(20, read_ticks);
    forbid_ticks();
    check_threads_work();
    dismiss(earlier);
}
