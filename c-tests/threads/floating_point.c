// The floating-point environment is inherited at creation, and then belongs to the thread.
#include "check.h"
#include <fenv.h>
#include <xmmintrin.h>

enum { THREADS = 16, FLUSH_TO_ZERO = 0x8000 };
static pthread_barrier_t barrier;

static void *keep_environment(void *argument) {
    static const int roundings[] = {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO};
    int index = AS_INT(argument), rounding = roundings[index % 4];
    // glibc raises the first in the SSE unit, and the second in the x87 unit.
    int raised = (index & 4 ? FE_DIVBYZERO : 0) | (index & 8 ? FE_OVERFLOW : 0);
    fesetround(rounding);
    feclearexcept(FE_ALL_EXCEPT);
    feraiseexcept(raised);
    if (index % 3 == 0) _mm_setcsr(_mm_getcsr() | FLUSH_TO_ZERO);
    unsigned sse_state = _mm_getcsr();
    for (int round = 0; round < 20; round++) {
        pthread_barrier_wait(&barrier);
        usleep(50);
        CHECK_EQ(fegetround(), rounding);
        CHECK_EQ(_mm_getcsr(), sse_state);
        CHECK_EQ(fetestexcept(FE_DIVBYZERO | FE_OVERFLOW), raised);
    }
    return NULL;
}

TEST(modes_and_flags_survive_blocking) {
    pthread_barrier_init(&barrier, NULL, THREADS);
    join_all(spawn_all(THREADS, keep_environment), THREADS);
    CHECK_EQ(fegetround(), FE_TONEAREST);
}

static void *check_inherited(void *sse_state) {
    CHECK_EQ(fegetround(), FE_UPWARD);
    CHECK_EQ(fegetexcept(), FE_DIVBYZERO);
    CHECK_EQ(_mm_getcsr(), sse_state);
    return NULL;
}

TEST(a_new_thread_inherits_its_creators) {
    fesetround(FE_UPWARD);
    feenableexcept(FE_DIVBYZERO);
    pthread_t thread = spawn(check_inherited, AS_POINTER(_mm_getcsr()));
    fesetenv(FE_DFL_ENV);
    join(thread);
}
