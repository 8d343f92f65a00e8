// Stacks are in memory when the program locks them, and leave it after their threads have ended.
#include "../identity/callers.h"
#include "../identity/proc_files.h"
#include "stacks.h"
#include <sys/mman.h>

static bool is_resident(const char *address) {
    unsigned char state;
    return mincore((void *)((uintptr_t)address & -PAGE), PAGE, &state) == 0 && state & 1;
}

// Any limit on locked memory would be reached, since malloc's arenas count in full.
static void lock_memory(int flags) {
    enum { MORE_THAN_A_LIMIT = 1024 * MIB };
    void *probe = (void *)MUST(mmap(NULL, MORE_THAN_A_LIMIT, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    if (mlock2(probe, MORE_THAN_A_LIMIT, MLOCK_ONFAULT) != 0) skip("the right to lock any amount of memory");
    MUST(munmap(probe, MORE_THAN_A_LIMIT));
    MUST(mlockall(flags));
}

static bool is_locked;

static void check_stack_is_resident_if_locked(void) {
    expect_fiber(NULL);
    if (!is_locked) return;
    Stack stack = own_stack();
    for (size_t offset = 0; offset < stack.size; offset += PAGE) CHECK(is_resident(stack.low + offset));
}

TEST_ON_MAIN(mlockall_covers_every_stack) {
    require_guards_that_are_mappings();
    use_stacks(256 * KIB, PAGE);
    Crowd *earlier = gather(40, check_stack_is_resident_if_locked);
    lock_memory(MCL_CURRENT | MCL_FUTURE);
    is_locked = true;
    dismiss(gather(40, check_stack_is_resident_if_locked));
    dismiss(earlier);
}

static long resident_mib(void) {
    long pages;
    CHECK_EQ(sscanf(text_of("/proc/self/statm"), "%*d %ld", &pages), 1);
    return pages * PAGE / MIB;
}

static void check_locked_stacks_go_back(void) {
    enum { THREADS = 32, STACK_MIB = 4, GLIBCS_CACHE_MIB = 40, ALL_ELSE_MIB = 16 };
    use_stacks(STACK_MIB * MIB, PAGE);
    lock_memory(MCL_FUTURE);
    start_runtime();
    long before = resident_mib();
    Crowd *crowd = gather(THREADS, NULL);
    CHECK_OP(resident_mib() - before, >=, (THREADS - 2) * STACK_MIB);
    CHECK_OP(resident_mib() - before, <=, THREADS * STACK_MIB + ALL_ELSE_MIB);
    dismiss(crowd);
    CHECK_OP(resident_mib() - before, <=, GLIBCS_CACHE_MIB + ALL_ELSE_MIB);
}

TEST_ON_MAIN(stacks_go_back_at_once_if_locked_from_the_start) { check_locked_stacks_go_back(); }
TEST_ON_EACH_THREAD(locked_stacks_go_back_at_once) { check_locked_stacks_go_back(); }

enum { ENDED = 600 };
static char *frames[ENDED];
static pthread_barrier_t all_started;

static void *note_frame(void *index) {
    frames[AS_INT(index)] = __builtin_frame_address(0);
    pthread_barrier_wait(&all_started);
    return expect_fiber(NULL);
}

static int resident_frames(void) {
    int count = 0;
    for (int i = 0; i < ENDED; i++) count += is_resident(frames[i]);
    return count;
}

__attribute__((noreturn)) static void *keep_busy(void *unused __attribute__((unused))) {
    for (;;) usleep(100), start_runtime();
}

TEST(stacks_go_back_in_a_process_that_is_never_idle) {
    use_stacks(8 * MIB, PAGE);
    spawn(keep_busy, NULL);
    pthread_barrier_init(&all_started, NULL, ENDED);
    join_all(spawn_all(ENDED, note_frame), ENDED);
    AWAIT(resident_frames() < ENDED / 4);
}
