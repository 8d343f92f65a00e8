// A fault goes to the thread that caused it.
#include "handlers.h"
#include <setjmp.h>
#include <sys/mman.h>
#include <ucontext.h>

enum { PAGE = 4096 };
static __thread volatile char *page;
static __thread sigjmp_buf escape;

static void map_page(int protection, int fd) {
    page = (char *)MUST(mmap(NULL, PAGE, protection, MAP_PRIVATE | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0));
}

HANDLER(sleep_and_unprotect) {
    record(number, info, context);
    CHECK(info->si_addr == page && info->si_code == SEGV_ACCERR);
    sleep_ms(1);
    MUST(mprotect((void *)page, PAGE, PROT_READ | PROT_WRITE));
}

static void *touch_protected_pages(void *unused) {
    for (int i = 1; i <= 5; i++) {
        map_page(PROT_NONE, -1);
        *page = i;
        CHECK(*page == i && caught_here == i);
    }
    return unused;
}

TEST_ON_EACH_THREAD(a_handler_can_block_and_then_repair_the_fault) {
    handle(SIGSEGV, 0, sleep_and_unprotect);
    pthread_t *others = spawn_all(50, touch_protected_pages);
    touch_protected_pages(NULL);
    join_all(others, 50);
}

HANDLER(skip_instruction) {
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    registers[REG_RIP] += 2;
    registers[REG_RAX] = 42;
}

TEST_ON_EACH_THREAD(a_handler_can_emulate_an_instruction) {
    handle(SIGILL, 0, skip_instruction);
    long result = 0;
    __asm__ volatile("ud2" : "+a"(result));
    CHECK_EQ(result, 42);
}

HANDLER(jump_out) { siglongjmp(escape, number); }

static void read_past_the_file(void) { map_page(PROT_READ, temporary_file()), (void)*page; }
static void read_protected(void) { map_page(PROT_NONE, -1), (void)*page; }
static void divide_by_zero(void) { __asm__ volatile("xor %%ecx, %%ecx; div %%ecx" ::: "eax", "ecx", "edx"); }
static void hit_breakpoint(void) { __asm__ volatile("int3"); }

static void check_fault(void (*cause)(void), int number) {
    handle(number, 0, jump_out);
    if (sigsetjmp(escape, true) != 0) return;
    cause();
    FAIL("no %s", strsignal(number));
}

TEST_ON_EACH_THREAD(a_handler_can_jump_out_again_and_again) {
    for (int i = 0; i < 50; i++) {
        check_fault(read_protected, SIGSEGV);
        check_fault(read_past_the_file, SIGBUS);
        check_fault(divide_by_zero, SIGFPE);
        check_fault(hit_breakpoint, SIGTRAP);
    }
}

static void *fault(void *unused) {
    expect_fiber(unused);
    read_protected();
    return NULL;
}

static void fault_unhandled(void) { join(spawn(fault, NULL)); }
static void fault_ignored(void) { signal(SIGSEGV, SIG_IGN), fault_unhandled(); }
static void fault_blocked(void) { handle(SIGSEGV, 0, sleep_and_unprotect), block(SIGSEGV), fault_unhandled(); }
static void fault_twice(void) { handle(SIGSEGV, SA_RESETHAND, record), fault_unhandled(); }

TEST(an_unhandled_fault_is_fatal) { CHECK_EQ(wait_for(fork_child(fault_unhandled)), -SIGSEGV); }
TEST(an_ignored_fault_is_fatal) { CHECK_EQ(wait_for(fork_child(fault_ignored)), -SIGSEGV); }
TEST(a_blocked_fault_is_fatal) { CHECK_EQ(wait_for(fork_child(fault_blocked)), -SIGSEGV); }
TEST(a_fault_after_resethand_is_fatal) { CHECK_EQ(wait_for(fork_child(fault_twice)), -SIGSEGV); }

TEST_ON_EACH_MAIN(a_sent_fault_signal_obeys_the_masks) {
    handle(SIGSEGV, 0, record);
    block(SIGSEGV);
    MUST(kill(getpid(), SIGSEGV));
    wait_until_blocked();
    CHECK(is_pending(SIGSEGV) && caught_anywhere == 0);
    CHECK_EQ(join(spawn(sleep_until_caught, AS_POINTER(SIGSEGV))), 1);
}
