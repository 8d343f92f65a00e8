// Paths under /proc that name a thread describe that thread.
#include "../signals/handlers.h"
#include "proc_files.h"
#include <sys/stat.h>

static void expect_only_sighup_blocked(const char *status) {
    CHECK(status);
    CHECK(strstr(status, "SigBlk:\t0000000000000001\n"));
}

TEST_ON_EACH_THREAD(thread_self_shows_the_callers_mask) {
    pid_t id = thread_id();
    block(SIGHUP);
    expect_only_sighup_blocked(text_of("/proc/thread-self/status"));
    CHECK_EQ(thread_id(), id);
}

TEST_ON_EACH_THREAD(a_task_directory_shows_the_callers_mask) {
    block(SIGHUP);
    expect_only_sighup_blocked(text_of("/proc/self/task/%d/status", thread_id()));
    expect_only_sighup_blocked(text_of("/proc/%d/task/%d/status", getpid(), thread_id()));
    expect_only_sighup_blocked(text_of("/proc/%d/status", thread_id()));
}

static atomic_int other;

static void *block_sighup_and_read(void *fd) {
    block(SIGHUP);
    other = thread_id();
    return receive_byte(expect_fiber(fd));
}

TEST(a_parked_thread_is_described_to_another_and_goes_on) {
    Pair pair = pipe_pair();
    pthread_t thread = spawn(block_sighup_and_read, AS_POINTER(pair.in));
    wait_until_blocked();
    expect_only_sighup_blocked(text_of("/proc/self/task/%d/status", other));
    put_byte(pair.out, 'x');
    CHECK_EQ(join(thread), 'x');
    while (text_of("/proc/self/task/%d/status", other)) sched_yield();
}

TEST(every_call_that_takes_a_path_finds_it) {
    char *path, target[4096];
    MUST(asprintf(&path, "/proc/self/task/%d", thread_id()));
    struct stat status;
    MUST(stat(path, &status));
    CHECK(S_ISDIR(status.st_mode));
    MUST(access(path, R_OK));
    MUST(openat(MUST(open(path, O_DIRECTORY)), "stat", O_RDONLY));
    MUST(asprintf(&path, "%s/cwd", path));
    MUST(readlink(path, target, sizeof target));
}

TEST_ON_EACH_MAIN(the_process_status_shows_the_main_threads_mask) {
    block(SIGHUP);
    expect_only_sighup_blocked(text_of("/proc/self/status"));
}
