// Handlers that block, jump away, or edit the context that they return to.
#include "handlers.h"
#include <execinfo.h>
#include <fenv.h>
#include <setjmp.h>
#include <ucontext.h>

enum { THREADS = 100 };
static Pair pair;

HANDLER(read_in_handler) {
    pthread_t self = pthread_self();
    record(number, info, context);
    CHECK_EQ(get_byte(pair.in), 'x');
    sleep_ms(1);
    CHECK(is_blocked(number) && pthread_equal(self, pthread_self()));
}

static void expect_unblocked(void) { CHECK(!is_blocked(SIGUSR1)); }

TEST(many_threads_block_inside_their_handlers) {
    pair = pipe_pair();
    handle(SIGUSR1, 0, read_in_handler);
    Crowd *crowd = gather(THREADS, expect_unblocked);
    for (int i = 0; i < THREADS; i++) send_to(crowd->threads[i], SIGUSR1);
    await_caught_anywhere(THREADS);
    check_few_kernel_threads();
    dismiss(gather(4, expect_unblocked));
    for (int i = 0; i < THREADS; i++) put_byte(pair.out, 'x');
    dismiss(crowd);
}

static sigjmp_buf escape;
HANDLER(jump_out) { siglongjmp(escape, 1); }

static void jump_out_of_read(bool restore_mask) {
    pthread_t sender = signal_next_wait();
    if (sigsetjmp(escape, restore_mask) == 0) FAIL("read gave %d", get_byte(pair.in));
    join(sender);
    CHECK_EQ(is_blocked(SIGUSR1), !restore_mask);
}

TEST_ON_EACH_THREAD(a_jump_out_of_read_leaves_no_waiter_behind) {
    pair = tcp_pair();
    handle(SIGUSR1, 0, jump_out);
    for (int round = 10; round >= 0; round--) jump_out_of_read(round > 0);
    pthread_t reader = spawn(receive_byte, AS_POINTER(pair.in));
    wait_until_blocked();
    put_byte(pair.out, 'x');
    CHECK_EQ(join(reader), 'x');
}

HANDLER(block_on_return) {
    sigset_t *saved = &((ucontext_t *)context)->uc_sigmask;
    CHECK(sigismember(saved, SIGHUP) && !sigismember(saved, number));
    sigdelset(saved, SIGHUP);
    sigaddset(saved, SIGUSR2);
}

TEST_ON_EACH_THREAD(the_contexts_mask_becomes_the_threads) {
    handle(SIGUSR1, 0, block_on_return);
    block(SIGHUP);
    MUST(raise(SIGUSR1));
    CHECK(is_blocked(SIGUSR2) && !is_blocked(SIGHUP));
}

static greg_t *registers(void *context) { return ((ucontext_t *)context)->uc_mcontext.gregs; }

HANDLER(replace_the_result) {
    CHECK_EQ(registers(context)[REG_RAX], -EINTR);
    CHECK_EQ(registers(context)[REG_RDI], pair.in);
    registers(context)[REG_RAX] = -EDOM;
}

// A call that will restart is left at its `syscall` instruction, with its number and arguments.
HANDLER(redirect_the_read) {
    CHECK_EQ(registers(context)[REG_RAX], SYS_read);
    CHECK_EQ(registers(context)[REG_RDI], pair.in);
    registers(context)[REG_RDI] = -1;
}

HANDLER(expect_backtrace_through_read) {
    void *frames[32];
    int count = backtrace(frames, COUNT(frames)), found = 0;
    for (int i = 0; i < count; i++) found += frames[i] == (void *)registers(context)[REG_RIP];
    CHECK_EQ(found, 1);
    CHECK_OP(count, >=, 5);
}

static void check_interrupted_read(int flags, Handler handler, int error) {
    pair = pipe_pair();
    handle(SIGUSR1, flags, handler);
    pthread_t sender = signal_next_wait();
    CHECK_ERRNO(read(pair.in, &(char){0}, 1), error);
    join(sender);
}

TEST_ON_EACH_THREAD(a_handler_can_replace_a_result) { check_interrupted_read(0, replace_the_result, EDOM); }
TEST_ON_EACH_THREAD(a_restart_uses_the_edited_registers) { check_interrupted_read(SA_RESTART, redirect_the_read, EBADF); }

TEST_ON_EACH_THREAD(a_backtrace_crosses_the_handler) {
    backtrace(&(void *){NULL}, 1); // The first call loads the unwinder.
    check_interrupted_read(0, expect_backtrace_through_read, EINTR);
}

HANDLER(change_rounding) {
    CHECK_EQ(fegetround(), FE_TONEAREST);
    fesetround(FE_DOWNWARD);
}

TEST_ON_EACH_THREAD(a_handler_has_its_own_floating_point_state) {
    fesetround(FE_UPWARD);
    check_interrupted_read(0, change_rounding, EINTR);
    CHECK_EQ(fegetround(), FE_UPWARD);
}
