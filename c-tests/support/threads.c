// Starting threads, and watching the kernel threads under them.
#include "check.h"
#include "direct_call.h"
#include <dirent.h>

enum { FIRST_FIBER_ID = 1 << 22, FEW_KERNEL_THREADS = 64, LISTING_SIZE = 32 << 10 };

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

// Inside a process the library shows the program's threads under /proc, so these go past it.

bool read_kernel_thread_file(pid_t process, pid_t task, const char *name, char *text, size_t size) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task/%d/%s", process, task, name);
    long fd = direct_call(SYS_openat, AT_FDCWD, (long)path, O_RDONLY | O_CLOEXEC, 0);
    if (fd < 0) return false;
    long length = direct_call(SYS_read, fd, (long)text, size - 1, 0);
    direct_call(SYS_close, fd, 0, 0, 0);
    if (length > 0) text[length] = '\0';
    return length > 0;
}

int count_kernel_threads(pid_t process, bool (*counts)(pid_t process, pid_t task)) {
    char path[32], *entries = malloc(LISTING_SIZE);
    snprintf(path, sizeof path, "/proc/%d/task", process);
    int tasks = MUST(direct_call(SYS_openat, AT_FDCWD, (long)path, O_RDONLY | O_CLOEXEC, 0)), count = 0;
    CHECK(entries);
    for (long filled; (filled = direct_call(SYS_getdents64, tasks, (long)entries, LISTING_SIZE, 0)) > 0;) {
        for (long at = 0; at < filled;) {
            const struct dirent64 *task = (struct dirent64 *)(entries + at);
            count += task->d_name[0] != '.' && (!counts || counts(process, atoi(task->d_name)));
            at += task->d_reclen;
        }
    }
    direct_call(SYS_close, tasks, 0, 0, 0);
    free(entries);
    return count;
}

static bool is_busy(pid_t process, pid_t task) {
    char text[128];
    const char *name_end = read_kernel_thread_file(process, task, "stat", text, sizeof text) ? strrchr(text, ')') : NULL;
    return name_end && (name_end[2] == 'R' || name_end[2] == 'D');
}

int kernel_thread_count(void) { return count_kernel_threads(getpid(), NULL); }

void check_few_kernel_threads(void) {
    if (on_fibers()) CHECK_OP(kernel_thread_count(), <=, FEW_KERNEL_THREADS);
}

// A scan is not atomic, so several in a row must agree. The yield runs the fibers that are
// queued behind the caller. The pause leaves the CPU to a thread that is still busy, and lets the
// caller's worker collect events that have come for its other fibers.
static void wait_until_busy_at_most(pid_t process, int allowed) {
    for (int quiet_scans = 0; quiet_scans < 4;) {
        sched_yield();
        quiet_scans = count_kernel_threads(process, is_busy) <= allowed ? quiet_scans + 1 : 0;
        if (quiet_scans <= 1) usleep(200);
    }
}

void wait_until_blocked(void) { wait_until_busy_at_most(getpid(), 1); }

void wait_until_process_blocked(pid_t process) { wait_until_busy_at_most(process, 0); }
