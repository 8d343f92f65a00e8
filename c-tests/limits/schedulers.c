// A thread that changes its scheduling gets new workers for its later threads. Their descriptors are not in the way.
#include "../identity/callers.h"
#include <sys/resource.h>
#include <sys/stat.h>

enum { LIMIT = 1024 };

static void limit_descriptors(void) { MUST(setrlimit(RLIMIT_NOFILE, &(struct rlimit){LIMIT, LIMIT})); }
static void set_own_priority(void) { MUST(setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0))); }
static void lead_crowd(void) { expect_fiber(NULL), set_own_priority(), gather(10, NULL); }

HELPER(with_many_leaders) {
    limit_descriptors();
    gather(24, lead_crowd);
    int left = 0;
    while (dup(STDERR_FILENO) >= 0) left++;
    CHECK_OP(left, >=, LIMIT * 7 / 8);
}

TEST_ON_MAIN(the_program_keeps_most_of_its_descriptors) {
    // The second is the default on a machine with many CPUs.
    const char *settings[] = {NULL, "EASTIO_WORKERS=21"};
    for (int i = 0; i < COUNT(settings); i++) {
        Output output = run_self("with_many_leaders", (const char *[]){settings[i], NULL});
        CHECK_STR(output.err, "");
        CHECK_EQ(output.status, 0);
    }
}

static atomic_bool may_stop;
static int source, first_number, numbers;

static ino_t inode_of(int fd) {
    struct stat status;
    MUST(fstat(fd, &status));
    return status.st_ino;
}

static void *replace_numbers(void *unused) {
    ino_t inode = inode_of(source);
    for (int round = 0; !may_stop; round++) {
        int fd = first_number + round % numbers;
        CHECK_EQ(dup2(source, fd), fd);
        CHECK_EQ(inode_of(fd), inode);
        MUST(close(fd));
    }
    return expect_fiber(unused);
}

static void *say_if_fiber(void *unused __attribute__((unused))) { return AS_POINTER(is_fiber()); }

static void check_dup2_while_schedulers_come_and_go(int first, int count) {
    limit_descriptors();
    int file = temporary_file();
    source = MUST(dup2(file, LIMIT / 2));
    MUST(close(file));
    first_number = first, numbers = count;
    pthread_t replacer = spawn(replace_numbers, NULL);
    // While too many schedulers are still stopping, a new thread gets a kernel thread.
    int fibers = 0;
    for (int64_t end = now_ns() + 400 * MS; now_ns() < end;) set_own_priority(), fibers += join(spawn(say_if_fiber, NULL));
    CHECK_EQ(fibers > 0, on_fibers());
    may_stop = true;
    join(replacer);
    wait_until_blocked();
    check_runtime_works();
}

// The runtime keeps its descriptors at the highest numbers, and the kernel first gives them the lowest that are free.
TEST_ON_MAIN(dup2_onto_high_numbers) { check_dup2_while_schedulers_come_and_go(LIMIT - 24, 24); }
TEST_ON_MAIN(dup2_onto_low_numbers) { check_dup2_while_schedulers_come_and_go(STDERR_FILENO + 1, 2); }
