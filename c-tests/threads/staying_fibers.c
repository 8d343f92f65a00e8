// What needs a kernel thread only for a while, or not at all, leaves a thread a fiber.
#include "../identity/callers.h"
#include <spawn.h>
#include <sys/resource.h>

enum { THREADS = 100 };

static void set_to_what_it_has(pthread_t thread) {
    struct sched_param parameters;
    cpu_set_t cpus;
    int policy;
    CHECK_EQ(pthread_getschedparam(thread, &policy, &parameters), 0);
    CHECK_EQ(pthread_setschedparam(thread, policy, &parameters), 0);
    CHECK_EQ(pthread_setschedprio(thread, parameters.sched_priority), 0);
    CHECK_EQ(pthread_getaffinity_np(thread, sizeof cpus, &cpus), 0);
    CHECK_EQ(pthread_setaffinity_np(thread, sizeof cpus, &cpus), 0);
}

static void set_own_to_what_they_are(void) {
    enum { IOPRIO_WHO_PROCESS = 1 };
    set_to_what_it_has(pthread_self());
    MUST(setpriority(PRIO_PROCESS, thread_id(), getpriority(PRIO_PROCESS, 0)));
    // Old kernels report a default that cannot be set.
    CHECK(syscall(SYS_ioprio_set, IOPRIO_WHO_PROCESS, 0, MUST(syscall(SYS_ioprio_get, IOPRIO_WHO_PROCESS, 0))) == 0 || errno == EINVAL);
}

TEST(setting_its_own_scheduling_to_what_it_is) {
    Crowd *crowd = gather(THREADS, set_own_to_what_they_are);
    check_few_kernel_threads();
    dismiss(crowd);
}

TEST(having_it_set_by_another_thread) {
    Crowd *crowd = gather(THREADS, NULL);
    for (int i = 0; i < THREADS; i++) set_to_what_it_has(crowd->threads[i]);
    check_few_kernel_threads();
    dismiss(crowd);
}

static void allow_every_cpu(void) {
    cpu_set_t all;
    memset(&all, 0xff, sizeof all);
    MUST(sched_setaffinity(0, sizeof all, &all));
}

TEST(allowing_cpus_that_do_not_exist) {
    cpu_set_t own;
    MUST(sched_getaffinity(0, sizeof own, &own));
    if (CPU_COUNT(&own) != sysconf(_SC_NPROCESSORS_ONLN)) skip("the use of every CPU");
    Crowd *crowd = gather(THREADS, allow_every_cpu);
    check_few_kernel_threads();
    dismiss(crowd);
}

static void await_few_kernel_threads(void) {
    if (on_fibers()) AWAIT(kernel_thread_count() < THREADS / 2);
}

static Pair release;
static __thread bool has_child;

static void wait_for_release(void) { get_byte(release.in); }

static void fork_once(void) {
    if (!has_child) fork_child(wait_for_release);
    has_child = true;
}

static void spawn_once(void) {
    pid_t child;
    if (!has_child) CHECK_EQ(posix_spawn(&child, "/bin/sh", NULL, NULL, (char *[]){"sh", "-c", ":", NULL}, NULL), 0);
    has_child = true;
}

static void check_reaped_by_another(void (*make_child)(void)) {
    release = pipe_pair();
    Crowd *parents = gather(THREADS, make_child);
    CHECK_OP(kernel_thread_count(), >, THREADS);
    for (int i = 0; i < THREADS; i++) put_byte(release.out, 'x');
    for (int i = 0; i < THREADS; i++) MUST(i % 2 ? wait(NULL) : waitid(P_ALL, 0, &(siginfo_t){0}, WEXITED));
    await_few_kernel_threads();
    dismiss(parents);
}

TEST(a_forked_child_that_another_thread_reaps) { check_reaped_by_another(fork_once); }
TEST(a_spawned_child_that_another_thread_reaps) { check_reaped_by_another(spawn_once); }

static atomic_bool is_over;
static atomic_int spawned;

static void *spawn_and_idle(void *unused) {
    spawn_once();
    for (spawned++; !is_over;) sleep_ms(20);
    return unused;
}

TEST(a_child_that_nobody_need_reap) {
    signal(SIGCHLD, SIG_IGN);
    pthread_t *parents = spawn_all(THREADS, spawn_and_idle);
    AWAIT(spawned == THREADS);
    await_few_kernel_threads();
    is_over = true;
    join_all(parents, THREADS);
}

static pthread_mutex_t robust[THREADS];
static atomic_int next_lock;

static void make_robust_locks(void) {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    for (int i = 0; i < THREADS; i++) pthread_mutex_init(&robust[i], &attributes);
}

static void take_turn_at_robust_lock(void) {
    CHECK_EQ(pthread_mutex_lock(&robust[0]), 0);
    int seen = next_lock;
    sleep_ms(1);
    CHECK_EQ(next_lock++, seen);
    CHECK_EQ(pthread_mutex_unlock(&robust[0]), 0);
}

TEST(a_robust_lock_that_has_been_released) {
    make_robust_locks();
    Crowd *crowd = gather(THREADS, take_turn_at_robust_lock);
    await_few_kernel_threads();
    dismiss(crowd);
}

static void *release_one_and_die_with_another(void *index) {
    take_turn_at_robust_lock();
    sleep_ms(1);
    CHECK_EQ(pthread_mutex_lock(&robust[1 + AS_INT(index)]), 0);
    take_turn_at_robust_lock();
    for (int i = 0; i < 3; i++) sleep_ms(1);
    return NULL;
}

TEST(one_that_is_still_held_reports_its_owners_death) {
    enum { OWNERS = 20 };
    make_robust_locks();
    join_all(spawn_all(OWNERS, release_one_and_die_with_another), OWNERS);
    for (int i = 0; i < OWNERS; i++) CHECK_EQ(pthread_mutex_trylock(&robust[1 + i]), EOWNERDEAD);
}
