// Without address space or mappings, pthread_create gives EAGAIN and the program goes on.
#include "../identity/callers.h"
#include "../identity/proc_files.h"
#include "stacks.h"
#include <sys/mman.h>
#include <sys/resource.h>

enum { MOST_THREADS = 4096 };
static pthread_t threads[MOST_THREADS];

// Creates threads until it is refused, lets them all finish, and gives their number.
static int run_until_refused(void) {
    Pair pair = pipe_pair();
    int count = 0, error;
    while ((error = pthread_create(&threads[count], NULL, receive_byte, AS_POINTER(pair.in))) == 0)
        CHECK_OP(++count, <, MOST_THREADS);
    CHECK_EQ(error, EAGAIN);
    sleep_ms(1);
    for (int i = 0; i < count; i++) put_byte(pair.out, 'x');
    for (int i = 0; i < count; i++) CHECK_EQ(join(threads[i]), 'x');
    close_pair(pair);
    return count;
}

static void leave_address_space(rlim_t room) {
    rlim_t limit = atol(text_of("/proc/self/statm")) * PAGE + room;
    MUST(setrlimit(RLIMIT_AS, &(struct rlimit){limit, RLIM_INFINITY}));
}

static void check_small_address_space(void) {
    use_stacks(8 * MIB, PAGE);
    leave_address_space(400 * MIB);
    for (int round = 0; round < 3; round++) CHECK_OP(run_until_refused(), >=, 25);
}

TEST_ON_MAIN(address_space_is_short_from_the_start) { check_small_address_space(); }
TEST_ON_EACH_THREAD(address_space_runs_out) { check_small_address_space(); }

TEST_ON_EACH_THREAD(the_stacks_of_ended_threads_are_given_back) {
    check_small_address_space();
    CHECK(mmap(NULL, 200 * MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
}

TEST_ON_EACH_THREAD(an_impossible_stack_is_refused) {
    use_stacks((size_t)1 << 47, PAGE);
    CHECK_EQ(run_until_refused(), 0);
    use_stacks(MIB, PAGE);
    check_runtime_works();
}

static void *sleep_when_told(void *fd) {
    receive_byte(fd);
    sleep_ms(1);
    return AS_POINTER(poll(&(struct pollfd){AS_INT(fd), POLLPRI, 0}, 1, 1));
}

TEST(running_threads_go_on_with_no_address_space_left) {
    Pair pair = pipe_pair();
    for (int i = 0; i < 200; i++) threads[i] = spawn(sleep_when_told, AS_POINTER(pair.in));
    leave_address_space(0);
    for (int i = 0; i < 200; i++) put_byte(pair.out, 'x');
    for (int i = 0; i < 200; i++) CHECK_EQ(join(threads[i]), 0);
}

TEST(mappings_run_out) {
    // Otherwise its stacks merge into one mapping, and it aborts when it cannot unmap one from the middle.
    require_guards_that_are_mappings();
    size_t most = atol(text_of("/proc/sys/vm/max_map_count"));
    if (most > 1 << 21) skip("a vm.max_map_count that can be reached");
    size_t size = (most + 2) * PAGE;
    char *pages = (char *)MUST(mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
    for (char *page = pages + PAGE; mprotect(page, PAGE, PROT_READ) == 0;) page += 2 * PAGE;
    CHECK_EQ(errno, ENOMEM);
    run_until_refused();
    MUST(munmap(pages, size));
    check_runtime_works();
}
