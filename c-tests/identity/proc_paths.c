// Paths under /proc that name a thread describe that thread.
#include "../signals/handlers.h"
#include "subjects.h"
#include <dirent.h>
#include <limits.h>
#include <sys/mount.h>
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

__attribute__((format(printf, 1, 2))) static const char *path_of(const char *format, ...) {
    char *path;
    va_list arguments;
    va_start(arguments, format);
    MUST(vasprintf(&path, format, arguments));
    va_end(arguments);
    return path;
}

static pid_t id_in(int stat) {
    char text[16] = "";
    MUST(read(stat, text, sizeof text - 1));
    close(stat);
    return atoi(text);
}

static pid_t id_at(int directory, const char *path) { return id_in(MUST(openat(directory, path, O_RDONLY))); }

TEST_ON_MAIN(any_spelling_finds_it_and_binds_nothing) {
    int proc = MUST(open("/proc", O_PATH)), self = MUST(open("/proc/self", O_RDONLY));
    int tasks = MUST(open("/proc/self/task", O_RDONLY));
    Subject **subjects = start_many(do_nothing);
    for (int i = 0; i < MANY; i++) {
        pid_t id = subjects[i]->id;
        CHECK_EQ(id_at(AT_FDCWD, path_of("/proc/%d/stat", id)), id);
        CHECK_EQ(id_at(AT_FDCWD, path_of("//proc/./self//task/%d/.//stat", id)), id);
        CHECK_EQ(id_at(AT_FDCWD, path_of("/proc/thread-self/../%d/stat", id)), id);
        CHECK_EQ(id_at(AT_FDCWD, path_of("/proc/self/root/proc/%d/task/%d/stat", id, id)), id);
        CHECK_EQ(id_at(proc, path_of("self/task/%d/stat", id)), id);
        CHECK_EQ(id_at(self, path_of("task/%d/stat", id)), id);
        CHECK_EQ(id_at(tasks, path_of("%d/stat", id)), id);
        int directory = MUST(openat(tasks, path_of("%d", id), O_DIRECTORY));
        CHECK_EQ(id_at(directory, "stat"), id);
        CHECK_EQ(id_at(directory, path_of("../%d/stat", subjects[0]->id)), subjects[0]->id);
        close(MUST(openat(directory, "maps", O_RDONLY)));
        MUST(faccessat(directory, "fd/0", F_OK, AT_SYMLINK_NOFOLLOW));
        MUST(faccessat(directory, "wchan", F_OK, 0));
        MUST(fchdir(directory));
        CHECK_EQ(id_at(AT_FDCWD, "stat"), id);
        MUST(chdir(path_of("../%d", subjects[0]->id)));
        CHECK_EQ(id_at(AT_FDCWD, "./stat"), subjects[0]->id);
        close(directory);
    }
    check_still_fibers(subjects);
}

TEST(a_long_path_is_followed_too) {
    char path[PATH_MAX];
    for (int padding = 1; padding < PATH_MAX - 32; padding += padding < 300 ? 1 : 97) {
        strcpy((char *)memset(path, '/', padding) + padding, "proc/thread-self/stat");
        CHECK_EQ(id_at(AT_FDCWD, path), thread_id());
    }
}

TEST(openat2_finds_it) {
    enum { OPENAT2 = 437, BENEATH = 8 };
    int tasks = MUST(open("/proc/self/task", O_PATH));
    uint64_t how[] = {O_RDONLY, 0, BENEATH};
    int stat = syscall(OPENAT2, tasks, path_of("%d/stat", thread_id()), how, sizeof how);
    if (stat < 0 && (errno == ENOSYS || errno == EPERM)) skip("openat2");
    CHECK_EQ(id_in(MUST(stat)), thread_id());
}

TEST_ON_EACH_THREAD(thread_self_is_a_link_to_the_callers_directory) {
    char target[64] = "";
    MUST(readlinkat(MUST(open("/proc", O_PATH)), "thread-self", target, sizeof target));
    CHECK_STR(target, path_of("%d/task/%d", getpid(), thread_id()));
    CHECK_STR(realpath("/proc/thread-self/stat", NULL), path_of("/proc/%s/stat", target));
    CHECK_EQ(readlink("/proc/thread-self", target, 1), 1);
    struct stat link, followed, named;
    MUST(lstat("/proc/thread-self", &link));
    CHECK(S_ISLNK(link.st_mode));
    CHECK_ERRNO(open("/proc/thread-self", O_RDONLY | O_NOFOLLOW), ELOOP);
    MUST(stat("/proc/thread-self", &followed));
    MUST(stat(path_of("/proc/%s", target), &named));
    CHECK_EQ(followed.st_ino, named.st_ino);
    CHECK_ERRNO(readlink(path_of("/proc/%s", target), target, sizeof target), EINVAL);
}

static char scratch[] = "/tmp/proc_paths.XXXXXX";

TEST(links_and_ordinary_files_of_the_same_names) {
    MUST(chdir(mkdtemp(scratch)));
    MUST(symlink("/proc/self/task", "list"));
    MUST(symlink("/proc/thread-self", "me"));
    MUST(mkdir("task", 0700));
    const char *plain = path_of("task/%d", thread_id());
    CHECK_EQ(write(MUST(creat(plain, 0600)), "12", 2), 2);
    pid_t ids[] = {id_at(AT_FDCWD, path_of("list/%d/stat", thread_id())), id_at(AT_FDCWD, "me/stat"), id_at(AT_FDCWD, plain)};
    unlink(plain), rmdir("task"), unlink("me"), unlink("list"), rmdir(scratch);
    CHECK_EQ(ids[0], thread_id());
    CHECK_EQ(ids[1], thread_id());
    CHECK_EQ(ids[2], 12);
}

TEST_ON_MAIN(another_mount_of_proc_is_the_same) {
    if (unshare(CLONE_NEWNS) || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) || mount("proc", "/tmp", "proc", 0, NULL))
        skip("the right to mount /proc");
    Subject *subject = start_subject(do_nothing);
    CHECK_EQ(id_at(AT_FDCWD, path_of("/tmp/self/task/%d/stat", subject->id)), subject->id);
    struct stat tasks;
    CHECK_EQ((MUST(stat("/tmp/self/task", &tasks)), tasks.st_nlink), 4);
}

static void *read_own_status(void *unused) {
    block(SIGHUP);
    expect_only_sighup_blocked(text_of("/proc/thread-self/status"));
    return expect_fiber(unused);
}

static void read_own_status_on_thread(void) { join(spawn(read_own_status, NULL)); }

TEST_ON_MAIN(thread_self_works_in_the_proc_of_an_outer_namespace) {
    if (unshare(CLONE_NEWPID) != 0) skip("PID namespaces");
    CHECK_EQ(wait_for(fork_child(read_own_status_on_thread)), 0);
}

TEST(an_ended_thread_is_gone_by_every_way) {
    Subject *subject = start_subject(do_nothing);
    const char *path = path_of("/proc/self/task/%d", subject->id);
    int directory = MUST(open(path, O_RDONLY));
    end_subject(subject);
    CHECK_ERRNO(access(path, F_OK), ENOENT);
    CHECK_ERRNO(access(path_of("/proc/%d", subject->id), F_OK), ENOENT);
    CHECK_ERRNO(openat(directory, "maps", O_RDONLY), ENOENT);
    CHECK(!readdir(fdopendir(directory)));
}

TEST(a_file_that_only_a_kernel_thread_has_is_still_its_own) {
    Subject *subject = start_subject(do_nothing);
    int directory = MUST(open(path_of("/proc/self/task/%d", subject->id), O_PATH));
    int call = openat(directory, "syscall", O_RDONLY);
    if (call < 0) skip("/proc/PID/syscall");
    set_to_work(subject, (void (*)(void))pause);
    wait_until_blocked();
    CHECK_OP(id_in(call), >, 0);
    CHECK_EQ(id_at(directory, "stat"), subject->id);
}
