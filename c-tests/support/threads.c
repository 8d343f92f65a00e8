// Starting threads, and watching the kernel threads under them.
#include "check.h"
#include <dirent.h>

enum { FIRST_FIBER_ID = 1 << 22, FEW_KERNEL_THREADS = 64 };

pthread_t spawn(Routine routine, void *argument) {
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, routine, argument), 0);
    return thread;
}

intptr_t join(pthread_t thread) {
    void *result;
    CHECK_EQ(pthread_join(thread, &result), 0);
    return (intptr_t)result;
}

pthread_t *spawn_all(int count, Routine routine) {
    pthread_t *threads = calloc(count, sizeof *threads);
    for (int i = 0; i < count; i++) threads[i] = spawn(routine, AS_POINTER(i));
    return threads;
}

intptr_t join_all(pthread_t *threads, int count) {
    intptr_t sum = 0;
    for (int i = 0; i < count; i++) sum += join(threads[i]);
    free(threads);
    return sum;
}

pid_t thread_id(void) { return syscall(SYS_gettid); }

bool is_fiber(void) { return thread_id() >= FIRST_FIBER_ID; }

bool on_fibers(void) {
    const char *expected = getenv("EASTIO_TEST_FIBERS");
    return expected && strcmp(expected, "1") == 0;
}

static bool is_busy(pid_t process, int task) {
    char text[128];
    snprintf(text, sizeof text, "/proc/%d/task/%d/stat", process, task);
    int fd = open(text, O_RDONLY | O_CLOEXEC);
    if (fd < 0) return false; // It has just exited.
    ssize_t length = read(fd, text, sizeof text);
    close(fd);
    const char *name_end = length > 0 ? memrchr(text, ')', length) : NULL;
    return name_end && (name_end[2] == 'R' || name_end[2] == 'D');
}

static int count_tasks(pid_t process, bool only_busy) {
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/task", process);
    DIR *tasks = opendir(path);
    CHECK(tasks);
    int count = 0;
    for (struct dirent *task; (task = readdir(tasks));)
        count += task->d_name[0] != '.' && (!only_busy || is_busy(process, atoi(task->d_name)));
    closedir(tasks);
    return count;
}

int kernel_thread_count(void) { return count_tasks(getpid(), false); }

void check_few_kernel_threads(void) {
    if (on_fibers()) CHECK_OP(kernel_thread_count(), <=, FEW_KERNEL_THREADS);
}

// A scan is not atomic, so several in a row must agree. The yield runs the fibers that are
// queued behind the caller. The pause leaves the CPU to a thread that is still busy, and lets the
// caller's worker collect events that have come for its other fibers.
static void wait_until_busy_at_most(pid_t process, int allowed) {
    for (int quiet_scans = 0; quiet_scans < 4;) {
        sched_yield();
        quiet_scans = count_tasks(process, true) <= allowed ? quiet_scans + 1 : 0;
        if (quiet_scans <= 1) usleep(200);
    }
}

void wait_until_blocked(void) { wait_until_busy_at_most(getpid(), 1); }

void wait_until_process_blocked(pid_t process) { wait_until_busy_at_most(process, 0); }
