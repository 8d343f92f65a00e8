// The program sees only its own descriptors, and cannot break the runtime through any number.
#include "../identity/callers.h"
#include <dirent.h>
#include <sys/resource.h>
#include <sys/stat.h>

enum { LIMIT = 256, CLOSE_RANGE = 436 };

// Without room above the soft limit, the runtime's descriptors are among the program's numbers.
static rlim_t hard_limit = LIMIT;

static void set_limit(rlim_t limit) { MUST(setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit, hard_limit})); }

static void close_each(void) {
    for (int fd = 3; fd < LIMIT; fd++) close(fd);
}

// Leaves descriptors 0 to 2, and a runtime that has started under a limit small enough to scan.
static void start_clean(void) {
    close_each();
    set_limit(LIMIT);
    check_runtime_works();
}

#define TEST_CLEAN(name)                                                                           \
    static void body_##name(void);                                                                 \
    static void *run_##name(void *unused) { return body_##name(), expect_fiber(unused); }          \
    TEST_ON_MAIN(name) { start_clean(), join(spawn(run_##name, NULL)), check_runtime_works(); }    \
    TEST_ON_MAIN(name##_on_main) { start_clean(), body_##name(), check_runtime_works(); }          \
    static void body_##name(void)

TEST_CLEAN(the_lowest_numbers_are_free) {
    for (int fd = 3; fd < LIMIT / 2; fd++) CHECK_EQ(dup(STDERR_FILENO), fd);
}

TEST_CLEAN(no_other_number_answers) {
    for (int fd = 3; fd < LIMIT; fd++) {
        CHECK_ERRNO(fcntl(fd, F_GETFD), EBADF);
        CHECK_ERRNO(fstat(fd, &(struct stat){0}), EBADF);
        CHECK_ERRNO(dup(fd), EBADF);
        CHECK_ERRNO(write(fd, &(uint64_t){1}, 8), EBADF);
        CHECK_ERRNO(read(fd, &(uint64_t){0}, 8), EBADF);
        struct pollfd polled = {fd, POLLIN, 0};
        CHECK(poll(&polled, 1, 0) == 1 && polled.revents == POLLNVAL);
        CHECK_ERRNO(close(fd), EBADF);
    }
}

static void expect_none_listed(void) {
    DIR *directory = opendir("/proc/self/fd");
    int standard = 0;
    for (struct dirent *entry; (entry = readdir(directory));) {
        if (entry->d_name[0] == '.' || atoi(entry->d_name) == dirfd(directory)) continue;
        CHECK_OP(atoi(entry->d_name), <=, STDERR_FILENO);
        standard++;
    }
    CHECK_EQ(standard, 3);
    closedir(directory);
}

TEST_CLEAN(proc_lists_no_others) { expect_none_listed(); }
TEST_CLEAN(a_forked_child_has_no_others) { CHECK_EQ(wait_for(fork_child(expect_none_listed)), 0); }

HELPER(list_descriptors) { expect_none_listed(); }
TEST_CLEAN(a_new_program_has_no_others) { exec_self("list_descriptors"); }

// A thread stays parked on descriptor 3 while `destroy` hits every number from 5 up.
static void check_survives(void (*destroy)(void)) {
    Pair pair = pipe_pair();
    pthread_t reader = spawn(receive_byte, AS_POINTER(pair.in));
    wait_until_blocked();
    int victim = MUST(fcntl(pair.out, F_DUPFD, 100));
    destroy();
    CHECK_ERRNO(fcntl(victim, F_GETFD), EBADF);
    put_byte(pair.out, 'x');
    CHECK_EQ(join(reader), 'x');
}

static void close_by_range(void) {
    if (syscall(CLOSE_RANGE, 5, ~0U, 0) < 0) skip("close_range");
}

static void replace_then_close_each(void) {
    for (int fd = 5; fd < LIMIT; fd++) {
        CHECK_EQ(fd % 2 ? dup2(STDERR_FILENO, fd) : dup3(STDERR_FILENO, fd, O_CLOEXEC), fd);
        CHECK_EQ(fcntl(fd, F_GETFD), fd % 2 ? 0 : FD_CLOEXEC);
        MUST(close(fd));
    }
}

TEST_CLEAN(close_range_spares_the_runtime) { check_survives(close_by_range); }
TEST_CLEAN(dup2_onto_each_number_spares_the_runtime) { check_survives(replace_then_close_each); }

#if __GLIBC_PREREQ(2, 34)
static void close_by_closefrom(void) { closefrom(5); }
TEST_CLEAN(closefrom_spares_the_runtime) { check_survives(close_by_closefrom); }
#endif

// Returns how many numbers were refused.
static int hold_every_number(void) {
    start_clean();
    Pair pair = pipe_pair();
    int refused = 0, last = pair.out;
    for (int fd = 5; fd < LIMIT; fd++) {
        if (dup2(pair.out, fd) == fd) last = fd;
        else refused += errno == EMFILE ? 1 : LIMIT;
    }
    pthread_t reader = spawn(receive_byte, AS_POINTER(pair.in));
    sleep_ms(1);
    put_byte(last, 'x');
    CHECK_EQ(join(reader), 'x');
    close_each();
    check_runtime_works();
    return refused;
}

TEST_ON_MAIN(the_program_can_hold_every_number_below_a_soft_limit) {
    hard_limit = 2 * LIMIT;
    CHECK_EQ(hold_every_number(), 0);
}

static int most_workers(void) {
    const char *setting = getenv("EASTIO_WORKERS");
    return setting ? atoi(setting) : sysconf(_SC_NPROCESSORS_ONLN);
}

// The runtime has three descriptors for each worker and two more, which have nowhere else to go.
TEST_ON_MAIN(at_the_hard_limit_only_the_runtimes_numbers_are_refused) {
    CHECK_OP(hold_every_number(), <=, on_fibers() ? 3 * most_workers() + 2 : 0);
}

TEST_ON_MAIN(closed_standard_descriptors_stay_free) {
    MUST(close(STDIN_FILENO));
    start_runtime();
    CHECK_EQ(dup(STDERR_FILENO), STDIN_FILENO);
}
