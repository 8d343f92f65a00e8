// What rewriting glibc's code leaves behind, and the calls that must run in their caller's frame.
#include "check.h"
#include <dlfcn.h>

static void *report_fiber(void *unused __attribute__((unused))) { return AS_POINTER(is_fiber()); }

TEST(no_page_is_writable_and_executable) {
    FILE *maps = fopen("/proc/self/maps", "r");
    int mappings = 0;
    for (char line[512], rights[8]; fgets(line, sizeof line, maps); mappings++)
        if (sscanf(line, "%*s %7s", rights) == 1 && strstr(rights, "wx")) FAIL("%s", line);
    CHECK_OP(mappings, >, 0);
}

static bool code_matches_its_file(void *function) {
    Dl_info object;
    char original[32];
    CHECK(dladdr(function, &object));
    // glibc's code lies at the same offset in memory as in the file.
    off_t offset = (char *)function - (char *)object.dli_fbase;
    CHECK_EQ(pread(open(object.dli_fname, O_RDONLY), original, sizeof original, offset), sizeof original);
    return memcmp(original, function, sizeof original) == 0;
}

TEST_ON_MAIN(nothing_changes_before_the_first_thread) {
    void *function = dlsym(RTLD_DEFAULT, "sched_yield");
    sleep_ms(1);
    CHECK_EQ(kernel_thread_count(), 1);
    CHECK(code_matches_its_file(function));
    CHECK_EQ(join(spawn(report_fiber, NULL)), on_fibers());
    CHECK_EQ(code_matches_its_file(function), !on_fibers());
}

TEST_ON_MAIN(switching_on_needs_no_privileges) {
    if (geteuid() == 0 && (setgid(65534) != 0 || setuid(65534) != 0)) skip("a second user id");
    CHECK_EQ(join(spawn(report_fiber, NULL)), on_fibers());
}

TEST(a_vfork_child_leaves_its_parent_as_it_was) {
    Pair pair = pipe_pair();
    pid_t id = thread_id();
    CHECK_EQ(poll(&(struct pollfd){pair.in, POLLIN, 0}, 1, 1), 0);
    pid_t child = vfork();
    if (child == 0) {
        usleep(1000);
        close(pair.in);
        _exit(thread_id() == getpid() ? 7 : 1);
    }
    CHECK_EQ(wait_for(child), 7);
    CHECK_EQ(thread_id(), id);
    CHECK_EQ(poll(&(struct pollfd){pair.in, POLLIN, 0}, 1, 1), 0);
    put_byte(pair.out, 1);
    CHECK_EQ(get_byte(pair.in), 1);
}

static int sleep_and_return(void *status) { return usleep(1000), AS_INT(status); }

TEST(a_clone_that_is_not_a_thread_gets_its_own_stack) {
    static char stack[1 << 16] __attribute__((aligned(16)));
    int flags[] = {SIGCHLD, SIGCHLD | CLONE_VM | CLONE_VFORK};
    for (int i = 0; i < COUNT(flags); i++)
        CHECK_EQ(wait_for(MUST(clone(sleep_and_return, stack + sizeof stack, flags[i], AS_POINTER(9)))), 9);
}

TEST(an_unknown_call_reaches_the_kernel) {
    long numbers[] = {1023, 100000, -1};
    for (int i = 0; i < COUNT(numbers); i++) CHECK_ERRNO(syscall(numbers[i]), ENOSYS);
}
