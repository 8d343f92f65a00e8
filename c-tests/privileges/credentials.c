// setuid and its family change every thread, once.
#include "../identity/proc_files.h"
#include "../signals/handlers.h"
#include <grp.h>

static const char *expected_line;

// Zombies are left out: a main thread that has exited keeps its ids, and runs nothing.
static bool check_for_line(pid_t process, pid_t task) {
    char status[4096];
    if (!read_kernel_thread_file(process, task, "status", status, sizeof status) || strstr(status, "State:\tZ")) return false;
    if (!strstr(status, expected_line)) FAIL("no \"%s\" in:\n%s", expected_line, status);
    return true;
}

static void expect_in_every_kernel_thread(const char *line) {
    expected_line = line;
    CHECK_OP(count_kernel_threads(getpid(), check_for_line), >, 0);
}

static void require_root(void) {
    if (geteuid() != 0) skip("root");
    pid_t child = MUST(fork());
    if (child == 0) _exit(setgroups(0, NULL) || setgid(1003) || setuid(1003));
    if (wait_for(child) != 0) skip("a root that may change ids");
}

static void *hold_robust_mutex(void *unused) {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_t mutex;
    pthread_mutex_init(&mutex, &attributes);
    pthread_mutex_lock(&mutex);
    return block_for_ever(unused);
}

static void sleep_for_ever(void) { block_for_ever(NULL); }
static void *wait_for_child(void *child) { FAIL("waitpid gave %d", waitpid(AS_INT(child), NULL, 0)); }

// Threads in every state: parked, bound, in a slow call and computing, all with signals blocked.
static Crowd *start_company(void) {
    require_root();
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, NULL);
    Crowd *crowd = gather(100, NULL);
    spawn(hold_robust_mutex, NULL);
    spawn(receive_byte, AS_POINTER(fifo_pair().in));
    spawn(wait_for_child, AS_POINTER(fork_child(sleep_for_ever)));
    wait_until_blocked();
    spawn(spin_until_caught, NULL);
    return crowd;
}

static void expect_dropped_ids(void) { CHECK(geteuid() == 1000 && getegid() == 1001 && getgroups(0, NULL) == 1); }

TEST_ON_EACH_THREAD(dropping_root_reaches_every_kernel_thread) {
    Crowd *crowd = start_company();
    MUST(setgroups(1, &(gid_t){1002}));
    expect_in_every_kernel_thread("Groups:\t1002 \n");
    MUST(setgid(1001));
    expect_in_every_kernel_thread("Gid:\t1001\t1001\t1001\t1001\n");
    MUST(setuid(1000));
    expect_in_every_kernel_thread("Uid:\t1000\t1000\t1000\t1000\n");
    expect_in_every_kernel_thread("CapPrm:\t0000000000000000\n");
    CHECK_ERRNO(setuid(0), EPERM);
    crowd->check = expect_dropped_ids;
    dismiss(crowd);
    crowd = gather(1000, expect_dropped_ids);
    check_few_kernel_threads();
    expect_in_every_kernel_thread("Uid:\t1000\t1000\t1000\t1000\n");
    dismiss(crowd);
}

// From these ids one setuid(0) sets the effective id alone, and a second would set all three.
TEST_ON_EACH_THREAD(each_kernel_thread_makes_the_call_exactly_once) {
    start_company();
    MUST(setresuid(1000, 1000, 0));
    MUST(setuid(0));
    expect_in_every_kernel_thread("Uid:\t1000\t0\t0\t0\n");
}

TEST_ON_EACH_THREAD(every_member_of_the_family_reaches_them) {
    start_company();
    MUST(setegid(1001));
    expect_in_every_kernel_thread("Gid:\t0\t1001\t0\t1001\n");
    MUST(setregid(1002, 1001));
    expect_in_every_kernel_thread("Gid:\t1002\t1001\t1001\t1001\n");
    MUST(setresgid(1001, 1002, 1003));
    expect_in_every_kernel_thread("Gid:\t1001\t1002\t1003\t1002\n");
    MUST(seteuid(1000));
    expect_in_every_kernel_thread("Uid:\t0\t1000\t0\t1000\n");
    MUST(seteuid(0));
    MUST(setreuid(1001, 1000));
    expect_in_every_kernel_thread("Uid:\t1001\t1000\t1000\t1000\n");
}

static atomic_bool dropped;

static void *watch_own_id(void *unused) {
    for (int after = 0; after < 20; after += dropped) {
        bool must_be_dropped = dropped;
        uid_t seen = geteuid();
        CHECK(!must_be_dropped || seen == 1000);
        start_runtime();
    }
    return unused;
}

TEST_ON_EACH_THREAD(threads_born_during_the_call_are_not_missed) {
    require_root();
    pthread_t *watchers = spawn_all(4, watch_own_id);
    for (int i = 0; i < 20; i++) MUST(seteuid(i % 2 ? 0 : 1001));
    MUST(setuid(1000));
    dropped = true;
    join_all(watchers, 4);
    wait_until_blocked();
    expect_in_every_kernel_thread("Uid:\t1000\t1000\t1000\t1000\n");
}

// glibc signals nobody when the caller is the only thread, but workers may still exist.
TEST_ON_EACH_MAIN(a_lone_main_thread_leaves_no_root_behind) {
    require_root();
    MUST(setuid(1000));
    wait_until_blocked();
    expect_in_every_kernel_thread("Uid:\t1000\t1000\t1000\t1000\n");
    check_runtime_works();
}

static void drop_in_child(void) {
    MUST(setuid(1000));
    check_runtime_works();
    expect_in_every_kernel_thread("Uid:\t1000\t1000\t1000\t1000\n");
}

TEST_ON_EACH_THREAD(a_childs_drop_is_its_own) {
    start_company();
    CHECK_EQ(wait_for(fork_child(drop_in_child)), 0);
    expect_in_every_kernel_thread("Uid:\t0\t0\t0\t0\n");
}

TEST_ON_EACH_THREAD(setting_the_same_id_works_for_anyone) {
    Crowd *crowd = gather(100, NULL);
    MUST(setuid(getuid()));
    MUST(setgid(getgid()));
    check_few_kernel_threads();
    dismiss(crowd);
}
