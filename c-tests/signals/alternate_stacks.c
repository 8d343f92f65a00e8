// Each thread has its own alternate stack.
#include "handlers.h"
#include <setjmp.h>

enum { SIZE = 64 * 1024, AUTODISARM = INT32_MIN };
static __thread char *alternate;

static void install(int flags) {
    alternate = malloc(SIZE);
    MUST(sigaltstack(&(stack_t){.ss_sp = alternate, .ss_size = SIZE, .ss_flags = flags}, NULL));
}

static stack_t current(void) {
    stack_t stack;
    MUST(sigaltstack(NULL, &stack));
    return stack;
}

static bool on_alternate(void) { return (uintptr_t)__builtin_frame_address(0) - (uintptr_t)alternate < SIZE; }

HANDLER(expect_alternate) {
    CHECK(on_alternate() && ((ucontext_t *)context)->uc_stack.ss_sp == alternate);
    sleep_ms(1);
    CHECK_EQ(current().ss_flags, SS_ONSTACK);
    CHECK_ERRNO(sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL), EPERM);
    if (number == SIGUSR1) MUST(raise(SIGUSR2));
    record(number, info, context);
}

static void use_own_stack(void) {
    if (!alternate) {
        CHECK_EQ(current().ss_flags, SS_DISABLE);
        install(0);
    }
    int before = caught_here;
    MUST(raise(SIGUSR1));
    CHECK_EQ(caught_here, before + 2);
    CHECK(current().ss_sp == alternate && current().ss_flags == 0);
}

TEST_ON_EACH_THREAD(handlers_block_and_nest_on_their_threads_own_stack) {
    handle(SIGUSR1, SA_ONSTACK, expect_alternate);
    handle(SIGUSR2, SA_ONSTACK, expect_alternate);
    use_own_stack();
    Crowd *crowd = gather(100, use_own_stack);
    check_few_kernel_threads();
    dismiss(crowd);
    use_own_stack();
}

HANDLER(expect_ordinary) {
    CHECK(!on_alternate() && current().ss_flags != SS_ONSTACK);
    volatile char room[1 << 20]; // More than any alternate stack holds.
    for (size_t i = sizeof room; i > 0; i -= 1024) room[i - 1] = 1;
    record(number, info, context);
}

TEST_ON_EACH_THREAD(it_takes_both_the_flag_and_a_stack) {
    handle(SIGUSR1, SA_ONSTACK, expect_ordinary);
    MUST(raise(SIGUSR1));
    install(0);
    handle(SIGUSR1, 0, expect_ordinary);
    MUST(raise(SIGUSR1));
    CHECK_EQ(caught_here, 2);
}

HANDLER(expect_disarmed) {
    CHECK(on_alternate());
    CHECK_EQ(current().ss_flags, SS_DISABLE);
    record(number, info, context);
}

TEST_ON_EACH_THREAD(autodisarm_lasts_for_the_handler) {
    install(AUTODISARM);
    handle(SIGUSR1, SA_ONSTACK, expect_disarmed);
    MUST(raise(SIGUSR1));
    CHECK(caught_here == 1 && current().ss_sp == alternate && current().ss_flags == AUTODISARM);
}

static sigjmp_buf escape;
HANDLER(jump_out) { siglongjmp(escape, on_alternate() ? 1 : 2); }

static int recurse(volatile char *caller) {
    volatile char frame[512] = {*caller};
    return frame[0] ? 0 : recurse(frame) + frame[1];
}

static void *overflow(void *unused) {
    install(0);
    switch (sigsetjmp(escape, true)) {
    case 0: FAIL("the recursion ended with %d", recurse(&(char){0}));
    case 2: FAIL("the handler ran on another stack");
    }
    CHECK_EQ(current().ss_flags, 0);
    return expect_fiber(unused);
}

TEST(a_stack_overflow_is_caught_on_it) {
    handle(SIGSEGV, SA_ONSTACK, jump_out);
    for (int i = 0; i < 3; i++) join(spawn(overflow, NULL));
}

TEST_ON_MAIN(one_set_before_the_first_thread_stays) {
    install(0);
    handle(SIGUSR2, SA_ONSTACK, expect_alternate);
    make_main_busy();
    signal_from_child(SIGUSR2);
    CHECK_ERRNO(pause(), EINTR);
    CHECK_EQ(caught_here, 1);
}

TEST(bad_stacks_are_refused) {
    CHECK_ERRNO(sigaltstack(&(stack_t){.ss_sp = &escape, .ss_size = 16}, NULL), ENOMEM);
    CHECK_ERRNO(sigaltstack(&(stack_t){.ss_sp = &escape, .ss_size = SIZE, .ss_flags = 64}, NULL), EINVAL);
}
