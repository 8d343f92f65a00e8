// /proc/self/task lists the program's threads and no others, and every count of them agrees.
#include "../signals/handlers.h"
#include "subjects.h"
#include <dirent.h>
#include <sys/stat.h>

typedef struct { int count; pid_t ids[12000]; } List;

static int compare_ids(const void *left, const void *right) { return *(pid_t *)left - *(pid_t *)right; }

static List *read_list(DIR *tasks) {
    List *list = calloc(1, sizeof *list);
    CHECK(tasks);
    for (struct dirent *task; (task = readdir(tasks));) {
        CHECK(task->d_ino != 0 && list->count < COUNT(list->ids));
        if (task->d_name[0] != '.') list->ids[list->count++] = atoi(task->d_name);
    }
    return list;
}

static List *list_at(const char *path) {
    DIR *tasks = opendir(path);
    List *list = read_list(tasks);
    closedir(tasks);
    return list;
}

static int times_listed(const List *list, pid_t id) {
    int times = 0;
    for (int i = 0; i < list->count; i++) times += list->ids[i] == id;
    return times;
}

static int links(void) {
    struct stat tasks;
    MUST(stat("/proc/self/task", &tasks));
    return tasks.st_nlink;
}

// Threads that have been joined may linger for a moment.
static void expect_threads(int count) {
    AWAIT(links() == count + 2);
    List *list = list_at("/proc/self/task");
    CHECK_EQ(list->count, count);
    CHECK_EQ(list->ids[0], getpid());
    CHECK_EQ(times_listed(list, thread_id()), 1);
    CHECK_EQ(stat_number(text_of("/proc/self/stat"), 20), count);
    CHECK_EQ(stat_number(text_of("/proc/thread-self/stat"), 20), count);
    CHECK_EQ(status_number(text_of("/proc/self/status"), "Threads"), count);
    CHECK_EQ(status_number(text_of("/proc/thread-self/status"), "Threads"), count);
    free(list);
}

// The main thread, and the caller if that is another.
static int first_threads(void) { return thread_id() == getpid() ? 1 : 2; }

TEST_ON_EACH_THREAD(it_follows_threads_as_they_come_and_go) {
    expect_threads(first_threads());
    Subject **subjects = start_many(do_nothing);
    have_do(subjects[0], bind_to_kernel_thread);
    expect_threads(first_threads() + MANY);
    List *list = list_at("/proc/self/task");
    for (int i = 0; i < MANY; i++) CHECK_EQ(times_listed(list, subjects[i]->id), 1);
    check_still_fibers(subjects);
    for (int i = 0; i < MANY; i++) end_subject(subjects[i]);
    expect_threads(first_threads());
}

TEST_ON_EACH_THREAD(every_entry_answers_a_signal) {
    handle(SIGUSR1, 0, record);
    Subject **subjects = start_many(do_nothing);
    expect_threads(first_threads() + MANY);
    List *list = list_at("/proc/self/task");
    for (int i = 0; i < list->count; i++) MUST(syscall(SYS_tgkill, getpid(), list->ids[i], SIGUSR1));
    AWAIT(caught_anywhere == list->count);
    check_still_fibers(subjects);
}

static bool is_shown_unlisted(pid_t process, pid_t task) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task/%d", process, task);
    return access(path, F_OK) == 0 && task != process && task != thread_id();
}

TEST(no_other_thread_is_found_by_its_id) { CHECK_EQ(count_kernel_threads(getpid(), is_shown_unlisted), 0); }

TEST_ON_MAIN(every_way_to_the_directory_gives_the_same) {
    DIR *early = opendir("/proc/self/task");
    Subject *subject = start_subject(do_nothing);
    CHECK_EQ(read_list(early)->count, 2);
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task", subject->id);
    CHECK_EQ(list_at(path)->count, 2);
    snprintf(path, sizeof path, "/proc/self/fd/%d", dirfd(early));
    CHECK_EQ(list_at(path)->count, 2);
    CHECK_EQ(list_at("/proc/thread-self/..")->count, 2);
    MUST(chdir("/proc/self/task"));
    CHECK_EQ(list_at(".")->count, 2);
}

static void count_parents_kernel_threads(void) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task", getppid());
    CHECK_OP(list_at(path)->count, >=, 2);
    expect_threads(1);
}

TEST(a_child_has_only_itself) { CHECK_EQ(wait_for(fork_child(count_parents_kernel_threads)), 0); }

TEST_ON_MAIN(every_stat_call_counts_the_links) {
    int early = MUST(open("/proc/self/task", O_PATH)), proc = MUST(open("/proc", O_RDONLY));
    gather(MANY, NULL);
    struct stat status;
    CHECK_EQ((MUST(fstat(early, &status)), status.st_nlink), MANY + 3);
    CHECK_EQ((MUST(syscall(SYS_fstat, early, &status)), status.st_nlink), MANY + 3);
    CHECK_EQ((MUST(syscall(SYS_lstat, "/proc/self/task", &status)), status.st_nlink), MANY + 3);
    CHECK_EQ((MUST(fstatat(proc, "self/task/", &status, 0)), status.st_nlink), MANY + 3);
    CHECK_EQ((MUST(fstatat(early, ".", &status, 0)), status.st_nlink), MANY + 3);
    CHECK_OP((MUST(stat("/proc/self", &status)), status.st_nlink), <, MANY);
    struct statx extended;
    CHECK_EQ((MUST(statx(early, "", AT_EMPTY_PATH, STATX_NLINK, &extended)), extended.stx_nlink), MANY + 3);
    check_few_kernel_threads();
}

TEST(a_position_can_be_returned_to) {
    gather(20, NULL);
    DIR *tasks = opendir("/proc/self/task");
    for (int i = 0; i < 10; i++) CHECK(readdir(tasks));
    long position = telldir(tasks);
    List *rest = read_list(tasks);
    CHECK_EQ(rest->count, 22 - 8);
    seekdir(tasks, position);
    CHECK(memcmp(read_list(tasks), rest, sizeof *rest) == 0);
    gather(5, NULL);
    rewinddir(tasks);
    CHECK_EQ(read_list(tasks)->count, 27);
}

// Gives the entries' count. The older call has the name one byte earlier, and the type last.
static int list_in_pieces(int call, int size) {
    char entries[4096] __attribute__((aligned(8)));
    int tasks = MUST(open("/proc/self/task", O_RDONLY)), count = 0;
    for (long filled; (filled = MUST(syscall(call, tasks, entries, size)));) {
        for (char *entry = entries; entry < entries + filled; count++) {
            int length = ((struct dirent64 *)entry)->d_reclen;
            const char *name = entry + (call == SYS_getdents ? 18 : 19);
            CHECK_EQ(entry[call == SYS_getdents ? length - 1 : 18], DT_DIR);
            if (count >= 2) MUST(faccessat(tasks, name, F_OK, 0));
            entry += length;
        }
    }
    close(tasks);
    return count;
}

TEST(both_calls_take_a_buffer_of_any_size) {
    gather(20, NULL);
    for (int size = 32; size <= 4096; size += size / 3) {
        CHECK_EQ(list_in_pieces(SYS_getdents64, size), 24);
        CHECK_EQ(list_in_pieces(SYS_getdents, size), 24);
    }
    char entries[4096];
    int tasks = MUST(open("/proc/self/task", O_RDONLY));
    MUST(syscall(SYS_getdents64, tasks, entries, 128));
    CHECK_ERRNO(syscall(SYS_getdents64, tasks, entries, 16), EINVAL);
    CHECK_ERRNO(syscall(SYS_getdents64, tasks, 8L, sizeof entries), EFAULT);
    CHECK_OP(syscall(SYS_getdents64, tasks, entries, sizeof entries), >, 0);
    CHECK_EQ(syscall(SYS_getdents64, tasks, entries, sizeof entries), 0);
}

TEST(ten_thousand_are_each_listed_once) {
    int size = getenv("EASTIO_TEST_EMULATED") ? 1000 : 10000;
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 64 << 10);
    for (int i = 0; i < size; i++)
        if (pthread_create(&(pthread_t){0}, &small, block_for_ever, NULL) != 0) skip("room for the threads");
    expect_threads(size + 2);
    List *list = list_at("/proc/self/task");
    qsort(list->ids, list->count, sizeof(pid_t), compare_ids);
    for (int i = 1; i < list->count; i++) CHECK_OP(list->ids[i - 1], <, list->ids[i]);
    check_few_kernel_threads();
}

__attribute__((noreturn)) static void *churn(void *unused) {
    for ((void)unused;;) dismiss(gather(4, NULL));
}

// The kernel finds its place again by counting, which is right only for threads that are older than all that end.
TEST(lasting_threads_are_listed_once_while_others_come_and_go) {
    Subject **subjects = start_many(do_nothing);
    spawn(churn, NULL);
    for (int round = 0; round < 200; round++) {
        List *list = list_at("/proc/self/task");
        for (int i = 0; i < MANY; i++) CHECK_EQ(times_listed(list, subjects[i]->id), 1);
        free(list);
    }
}

static void *outlive_main(void *main_thread) {
    join((pthread_t)main_thread);
    AWAIT(*stat_column(text_of("/proc/self/stat"), 3) == 'Z');
    expect_threads(2);
    exit(EXIT_SUCCESS);
}

TEST_ON_EACH_MAIN(a_main_thread_that_has_ended_stays) {
    spawn(outlive_main, (void *)pthread_self());
    pthread_exit(NULL);
}

static int read_directly(void *fd) { return direct_call(SYS_read, AS_INT(fd), (long)&(char){0}, 1, 0) < 0; }

TEST(a_thread_made_with_clone_is_one_of_them) {
    static char stack[64 << 10] __attribute__((aligned(16)));
    Pair pair = pipe_pair();
    int flags = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD;
    pid_t raw = MUST(clone(read_directly, stack + sizeof stack, flags, AS_POINTER(pair.in)));
    for (int i = 0; i < 50; i++) {
        end_subject(start_subject(bind_to_kernel_thread));
        expect_threads(3);
    }
    CHECK_EQ(times_listed(list_at("/proc/self/task"), raw), 1);
    CHECK_EQ(status_number(text_of("/proc/self/task/%d/status", raw), "Threads"), 3);
    put_byte(pair.out, 'x');
    expect_threads(2);
}

TEST(a_thread_with_its_own_descriptors_sees_the_same) {
    Subject *subject = start_subject(do_nothing);
    if (unshare(CLONE_FILES) != 0) skip("unshare");
    List *list = list_at("/proc/self/task");
    CHECK_EQ(list->count, 3);
    CHECK_EQ(times_listed(list, subject->id), 1);
    CHECK(subject_file(subject, "status"));
}
