// Calls need little of the caller's stack, and running out of it is a fault that the program can recover from.
#include "../signals/handlers.h"
#include "futex.h"
#include "stacks.h"
#include <setjmp.h>
#include <ucontext.h>

// The red zone and the saved registers, with the frames of this file's functions and libc's.
enum { MOST_DEPTH = 1280, PAINTED = 12 * KIB, PAINT = 0xa5 };
static Pair pair;
static char *stack_end;

// Made through syscall(), which has no frame.
static void make_calls(void) {
    static const struct timespec brief = {0, 100000};
    static struct pollfd polled;
    static char byte;
    static int word;
    polled = (struct pollfd){pair.in, POLLIN, 0};
    syscall(SYS_nanosleep, &brief, NULL);
    syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, &brief);
    syscall(SYS_poll, &polled, 1, 1);
    syscall(SYS_read, pair.in, &byte, 1);
    syscall(SYS_close, syscall(SYS_dup, pair.in));
    syscall(SYS_close, syscall(SYS_open, "/proc/self/stat", O_RDONLY));
    syscall(SYS_fsync, pair.in);
}

// Lazy binding takes much stack, so everything is called once beforehand.
static void prepare_calls(void) {
    pair = unix_pair(SOCK_STREAM);
    set_timeout(pair.in, SO_RCVTIMEO, 1);
    make_calls();
}

__attribute__((noipa)) static void with_stack_left(size_t left, void (*call)(void)) {
    char *room = alloca((char *)__builtin_frame_address(0) - stack_end - left);
    __asm__ volatile("" : : "r"(room) : "memory");
    call();
    __asm__ volatile("" : : "r"(room) : "memory");
}

static int depth_reached(const char *painted) {
    int untouched = 0;
    while (untouched < PAINTED && painted[untouched] == (char)PAINT) untouched++;
    return PAINTED - untouched;
}

TEST_ON_EACH_THREAD(calls_on_a_stack_of_the_programs_making) {
    static char stack[PAINTED] __attribute__((aligned(16)));
    static ucontext_t caller, callee;
    prepare_calls();
    memset(stack, PAINT, sizeof stack);
    MUST(getcontext(&callee));
    callee.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    callee.uc_link = &caller;
    makecontext(&callee, make_calls, 0);
    MUST(swapcontext(&caller, &callee));
    CHECK_OP(depth_reached(stack), <=, MOST_DEPTH);
}

static void *run_body(void *body) {
    static char alternate[64 * KIB];
    expect_fiber(NULL);
    MUST(sigaltstack(&(stack_t){.ss_sp = alternate, .ss_size = sizeof alternate}, NULL));
    stack_end = own_stack().low;
    prepare_calls();
    ((void (*)(void))body)();
    return NULL;
}

static void on_small_stack(void (*body)(void)) { use_stacks(128 * KIB, PAGE), join(spawn(run_body, body)); }

#define TEST_ON_SMALL_STACK(name)                                                                  \
    static void body_##name(void);                                                                 \
    TEST_ON_MAIN(name) { on_small_stack(body_##name); }                                            \
    static void body_##name(void)

TEST_ON_SMALL_STACK(calls_near_the_end_of_a_threads_stack) {
    memset(stack_end, PAINT, PAINTED);
    with_stack_left(PAINTED, make_calls);
    CHECK_OP(depth_reached(stack_end), <=, MOST_DEPTH);
}

static sigjmp_buf recovery;
static volatile int fault_code;

HANDLER(recover) {
    fault_code = info->si_code;
    siglongjmp(recovery, 1);
}

static bool overflows(size_t left, void (*call)(void)) {
    handle(SIGSEGV, SA_ONSTACK, recover);
    if (sigsetjmp(recovery, true)) return true;
    with_stack_left(left, call);
    return false;
}

static void wait_briefly(void) {
    static const struct timespec brief = {0, 50000};
    static int word;
    syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, &brief);
}

// An overflow in the middle of a call must leave no lock held and no waiter listed.
TEST_ON_SMALL_STACK(recovery_from_an_overflow_at_any_depth) {
    for (int left = 4 * KIB; left >= 0; left -= 16) {
        if (!overflows(left, wait_briefly)) continue;
        CHECK_OP(left, <=, MOST_DEPTH);
        wait_briefly();
    }
    CHECK(fault_code);
    check_runtime_works();
}

// Enough for a call, and less than the red zone and a signal frame take.
enum { TOO_LITTLE_FOR_A_FRAME = 1152 };
static atomic_bool is_spinning;
static pid_t process, thread;

static void signal_self(void) { syscall(SYS_tgkill, process, thread, SIGUSR1); }

static void spin(void) {
    for (is_spinning = true;;) {}
}

static void *signal_spinner(void *unused) {
    AWAIT(is_spinning);
    signal_self();
    return unused;
}

static void prepare_signal(void) {
    process = getpid(), thread = thread_id();
    handle(SIGUSR1, 0, record);
}

static void check_frame_does_not_fit(void (*call)(void)) {
    CHECK(overflows(TOO_LITTLE_FOR_A_FRAME, call));
    CHECK_EQ(fault_code, SI_KERNEL);
    CHECK_EQ(caught_anywhere, 0);
    check_runtime_works();
}

TEST_ON_SMALL_STACK(a_frame_that_does_not_fit_after_a_call) { prepare_signal(), check_frame_does_not_fit(signal_self); }

TEST_ON_SMALL_STACK(a_frame_that_does_not_fit_while_computing) {
    prepare_signal();
    spawn(signal_spinner, NULL);
    check_frame_does_not_fit(spin);
}

static void signal_self_without_room(void) { prepare_signal(), with_stack_left(TOO_LITTLE_FOR_A_FRAME, signal_self); }
static void overflow_with_no_handler(void) { on_small_stack(signal_self_without_room); }

TEST_ON_MAIN(a_frame_that_does_not_fit_kills) { CHECK_EQ(wait_for(fork_child(overflow_with_no_handler)), -SIGSEGV); }
