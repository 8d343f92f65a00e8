// A thread's stat, status, comm and schedstat are its own, and reading them does not bind it.
#include "../signals/handlers.h"
#include "subjects.h"
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/vfs.h>

#define BIT(number) (1ULL << ((number) - 1))

static void take_own_name(void) {
    char name[16];
    snprintf(name, sizeof name, "t%d", thread_id());
    MUST(prctl(PR_SET_NAME, name));
}

static int open_file(const Subject *subject, const char *name, int flags) {
    char path[64];
    snprintf(path, sizeof path, "/proc/self/task/%d/%s", subject->id, name);
    return MUST(open(path, flags));
}

TEST_ON_EACH_THREAD(each_shows_its_own_id_and_name) {
    Subject **subjects = start_many(take_own_name);
    for (int i = 0; i < MANY; i++) {
        char expected[64];
        pid_t id = subjects[i]->id;
        const char *status = subject_file(subjects[i], "status");
        CHECK(strncmp(subject_file(subjects[i], "stat"), expected, sprintf(expected, "%d (t%d) ", id, id)) == 0);
        CHECK(strncmp(status, expected, sprintf(expected, "Name:\tt%d\n", id)) == 0);
        CHECK_STR(subject_file(subjects[i], "comm"), expected + strlen("Name:\t"));
        CHECK_EQ(status_number(status, "Pid"), id);
        CHECK_EQ(status_number(status, "Tgid"), getpid());
        subject_file(subjects[i], "schedstat");
    }
    check_still_fibers(subjects);
}

TEST_ON_EACH_THREAD(a_name_may_hold_any_byte) {
    MUST(prctl(PR_SET_NAME, ") Z (\n\\\t\xff"));
    CHECK_STR(text_of("/proc/thread-self/comm"), ") Z (\n\\\t\xff\n");
    CHECK(strstr(text_of("/proc/thread-self/stat"), " () Z (\n\\\t\xff) R "));
    CHECK(strstr(text_of("/proc/thread-self/status"), "Name:\t) Z (\\n\\\\\t\xff\n"));
    CHECK_EQ(stat_number(text_of("/proc/thread-self/stat"), 4), getppid());
}

static void block_two(void) { block(SIGUSR2), block(SIGRTMAX); }
static void block_two_when_bound(void) { bind_to_kernel_thread(), block_two(); }

static void check_signals(void (*prepare)(void)) {
    Subject *subject = start_subject(prepare), *other = start_subject(do_nothing);
    send_to(subject->thread, SIGUSR2);
    const char *status = subject_file(subject, "status"), *stat = subject_file(subject, "stat");
    CHECK_EQ(status_number(status, "SigBlk"), BIT(SIGUSR2) | BIT(SIGRTMAX));
    CHECK_EQ(status_number(status, "SigPnd"), BIT(SIGUSR2));
    CHECK_EQ(stat_number(stat, 31), BIT(SIGUSR2));
    CHECK_EQ(stat_number(stat, 32), BIT(SIGUSR2));
    status = subject_file(other, "status");
    CHECK_EQ(status_number(status, "SigBlk") | status_number(status, "SigPnd"), 0);
}

TEST(blocked_and_pending_signals_are_its_own) { check_signals(block_two); }
TEST(so_are_those_of_a_bound_thread) { check_signals(block_two_when_bound); }

TEST_ON_EACH_THREAD(ignored_and_caught_signals_are_the_programs) {
    const uint64_t standard = BIT(32) - 1, ignored = BIT(SIGBUS) | BIT(SIGPIPE);
    signal(SIGBUS, SIG_IGN), signal(SIGPIPE, SIG_IGN);
    handle(SIGUSR1, 0, record);
    const char *directories[] = {"self", "thread-self"};
    for (int i = 0; i < COUNT(directories); i++) {
        const char *status = text_of("/proc/%s/status", directories[i]), *stat = text_of("/proc/%s/stat", directories[i]);
        CHECK_EQ(status_number(status, "SigIgn") & standard, ignored);
        CHECK_EQ(status_number(status, "SigCgt") & standard, BIT(SIGUSR1));
        CHECK_EQ(stat_number(stat, 33), ignored);
        CHECK_EQ(stat_number(stat, 34), BIT(SIGUSR1));
    }
}

static atomic_bool is_spinning;
static int locked_file;

static void spin(void) {
    for (is_spinning = true; is_spinning;) {}
}

static void wait_for_lock(void) {
    char path[64];
    snprintf(path, sizeof path, "/proc/self/fd/%d", locked_file);
    MUST(flock(MUST(open(path, O_RDONLY)), LOCK_EX));
}

static char state_of(const Subject *subject) { return *stat_column(subject_file(subject, "stat"), 3); }

TEST(the_state_tells_running_from_blocked) {
    Subject *subject = start_subject(do_nothing);
    AWAIT(state_of(subject) == 'S');
    CHECK(strstr(subject_file(subject, "status"), "State:\tS (sleeping)\n"));
    CHECK(strstr(text_of("/proc/thread-self/status"), "State:\tR (running)\n"));
    set_to_work(subject, spin);
    AWAIT(is_spinning);
    CHECK_EQ(state_of(subject), 'R');
    is_spinning = false;
    take(&subject->done);
    MUST(flock(locked_file = temporary_file(), LOCK_EX));
    set_to_work(subject, wait_for_lock);
    wait_until_blocked();
    CHECK_EQ(state_of(subject), 'S');
}

static long long boot_ticks(void) { return clock_ns(CLOCK_BOOTTIME) / (10 * MS); }

TEST(the_start_time_is_its_own_and_stays) {
    long long first = stat_number(text_of("/proc/thread-self/stat"), 22);
    AWAIT(boot_ticks() > first + 5);
    long long before = boot_ticks();
    Subject *subject = start_subject(do_nothing);
    long long after = boot_ticks();
    AWAIT(boot_ticks() > after + 5);
    long long start = stat_number(subject_file(subject, "stat"), 22);
    CHECK(before - 1 <= start && start <= after + 1);
    CHECK_EQ(stat_number(text_of("/proc/thread-self/stat"), 22), first);
}

static char *read_from_start(int fd) {
    static __thread char text[8192];
    text[MUST(pread(fd, text, sizeof text - 1, 0))] = '\0';
    return text;
}

static void check_stays_current(void) {
    Subject *subject = start_subject(do_nothing);
    int status = open_file(subject, "status", O_RDONLY), copy = MUST(dup(status));
    CHECK_EQ(status_number(read_from_start(status), "SigBlk"), 0);
    have_do(subject, block_two);
    CHECK(status_number(read_from_start(copy), "SigBlk") & BIT(SIGUSR2));
    char text[8192] = "";
    CHECK_OP(read(status, text, sizeof text), >, 0);
    CHECK_EQ(read(copy, text, sizeof text), 0);
    have_do(subject, take_own_name);
    have_do(subject, bind_to_kernel_thread);
    CHECK_EQ(lseek(status, 0, SEEK_SET), 0);
    MUST(readv(copy, (struct iovec[]){{text, 7}, {text + 7, sizeof text - 8}}, 2));
    CHECK_EQ(atoi(text + strlen("Name:\tt")), subject->id);
    end_subject(subject);
    CHECK_ERRNO(pread(status, text, sizeof text, 0), ESRCH);
}

TEST_ON_EACH_THREAD(an_open_file_stays_current) { check_stays_current(); }
TEST(also_for_a_bound_reader) { bind_to_kernel_thread(), check_stays_current(); }

TEST(a_large_buffer_gets_the_same) {
    char *text = calloc(1, 2 << 20);
    int stat = MUST(open("/proc/thread-self/stat", O_RDONLY));
    CHECK_EQ((MUST(pread(stat, text, 2 << 20, 0)), atoi(text)), thread_id());
    CHECK_EQ((MUST(read(stat, text, 2 << 20)), atoi(text)), thread_id());
}

TEST(small_reads_get_one_text) {
    MUST(prctl(PR_SET_NAME, "before"));
    int comm = MUST(open("/proc/thread-self/comm", O_RDONLY));
    char text[32] = "";
    CHECK_EQ(read(comm, text, 2), 2);
    MUST(prctl(PR_SET_NAME, "something else"));
    CHECK_EQ(lseek(comm, 0, SEEK_CUR), 2);
    CHECK_EQ(read(comm, text + 2, sizeof text - 2), 5);
    CHECK_STR(text, "before\n");
    CHECK_EQ(pread(comm, text, 4, 10), 4);
    CHECK_STR(text, "elsere\n");
}

TEST_ON_MAIN(a_file_that_was_open_before_any_thread_counts_them) {
    int stat = MUST(open("/proc/self/stat", O_RDONLY)), status = MUST(open("/proc/self/status", O_RDONLY));
    gather(MANY, NULL);
    CHECK_EQ(stat_number(read_from_start(stat), 20), MANY + 1);
    char *text = NULL;
    MUST(getdelim(&text, &(size_t){0}, '\0', fdopen(status, "r")));
    CHECK_EQ(status_number(text, "Threads"), MANY + 1);
}

TEST(another_file_that_looks_alike_is_left_alone) {
    const char *status = text_of("/proc/self/status");
    int copy = temporary_file();
    MUST(write(copy, status, strlen(status)));
    gather(3, NULL);
    CHECK_STR(read_from_start(copy), status);
}

TEST(its_number_can_be_used_again) {
    int stat = MUST(open("/proc/thread-self/stat", O_RDONLY)), file = temporary_file();
    CHECK_EQ(write(file, "plain", 5), 5);
    MUST(dup2(file, stat));
    CHECK_STR(read_from_start(stat), "plain");
    CHECK_EQ(lseek(stat, 0, SEEK_END), 5);
}

TEST(it_behaves_as_a_file_of_proc) {
    enum { PROC_MAGIC = 0x9fa0 };
    Subject *subject = start_subject(take_own_name);
    int stat = open_file(subject, "stat", O_RDONLY | O_CLOEXEC), comm = open_file(subject, "comm", O_WRONLY);
    struct statfs system;
    struct stat status;
    CHECK_EQ((MUST(fstatfs(stat, &system)), system.f_type), PROC_MAGIC);
    CHECK_EQ((MUST(fstat(stat, &status)), status.st_mode), S_IFREG | 0444);
    CHECK_EQ(fcntl(stat, F_GETFD), FD_CLOEXEC);
    CHECK_ERRNO(lseek(stat, 0, SEEK_END), EINVAL);
    CHECK_ERRNO(lseek(stat, -1, SEEK_SET), EINVAL);
    CHECK_ERRNO(pread(stat, &status, 1, -1), EINVAL);
    CHECK_ERRNO(syscall(SYS_read, stat, 8L, 100), EFAULT);
    CHECK_ERRNO(read(comm, &status, 1), EBADF);
    CHECK_ERRNO(write(open_file(subject, "comm", O_RDONLY), "x", 1), EBADF);
    CHECK_ERRNO(pwrite(comm, "x", 1, 0), ESPIPE);
    CHECK_EQ(subject_file(subject, "comm")[0], 't');
}

static void expect_given_name(void) {
    char name[16];
    MUST(prctl(PR_GET_NAME, name));
    CHECK_STR(name, "given");
}

static bool has_given_name(pid_t process, pid_t task) {
    char name[32];
    return read_kernel_thread_file(process, task, "comm", name, sizeof name) && strcmp(name, "given\n") == 0;
}

TEST(a_write_to_comm_renames_that_thread_alone) {
    Subject *subject = start_subject(do_nothing);
    int comm = open_file(subject, "comm", O_RDWR);
    CHECK_EQ(write(comm, "0123456789abcdefgh", 18), 18);
    CHECK_STR(read_from_start(comm), "0123456789abcde\n");
    have_do(subject, bind_to_kernel_thread);
    CHECK_EQ(writev(comm, &(struct iovec){"given", 5}, 1), 5);
    have_do(subject, expect_given_name);
    CHECK_EQ(count_kernel_threads(getpid(), has_given_name), 1);
    end_subject(subject);
    CHECK_ERRNO(write(comm, "x", 1), ESRCH);
}
