// A thread's id is its own, and works in each call that takes one.
#include "../signals/handlers.h"
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/uio.h>

enum { THREADS = 500 };
static pid_t ids[THREADS];
static pthread_barrier_t barrier;

static void *keep_id(void *index) {
    ids[AS_INT(index)] = thread_id();
    pthread_barrier_wait(&barrier);
    if (index == 0) check_few_kernel_threads();
    pthread_barrier_wait(&barrier);
    int holders = 0;
    for (int i = 0; i < THREADS; i++) holders += ids[i] == thread_id();
    CHECK(holders == 1 && ids[AS_INT(index)] == thread_id() && thread_id() != getpid());
    return expect_fiber(NULL);
}

TEST(ids_are_stable_and_distinct) {
    pthread_barrier_init(&barrier, NULL, THREADS);
    join_all(spawn_all(THREADS, keep_id), THREADS);
}

TEST_ON_EACH_MAIN(the_main_threads_id_is_the_process_id) {
    for (int i = 0; i < 100; i++) {
        CHECK_EQ(thread_id(), getpid());
        start_runtime();
    }
}

TEST_ON_EACH_THREAD(a_mutex_names_its_owner_by_that_id) {
    pthread_mutex_t mutex = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
    pthread_mutex_lock(&mutex);
    CHECK_EQ(mutex.__data.__owner, thread_id());
}

static atomic_int other;

static void *publish_id(void *unused) {
    other = thread_id();
    return expect_fiber(unused);
}

static void *publish_id_and_wait(void *number) {
    block(AS_INT(number));
    publish_id(NULL);
    return sleep_until_caught(number);
}

// Starts a thread that ends on `number`, and puts its id in `other`.
static pthread_t start_other(int number) {
    handle(number, 0, record);
    pthread_t thread = spawn(publish_id_and_wait, AS_POINTER(number));
    wait_until_blocked();
    return thread;
}

TEST(tgkill_and_tkill) {
    pthread_t thread = start_other(SIGUSR1);
    MUST(syscall(SYS_tgkill, getpid(), other, 0));
    CHECK_ERRNO(syscall(SYS_tgkill, getppid(), other, 0), ESRCH);
    MUST(syscall(SYS_tgkill, getpid(), other, SIGUSR1));
    CHECK_EQ(join(thread), 1);
    thread = start_other(SIGUSR1);
    MUST(syscall(SYS_tkill, other, SIGUSR1));
    CHECK_EQ(join(thread), 1);
}

TEST(kill_takes_a_thread_id_for_its_process) {
    handle(SIGUSR1, 0, record);
    MUST(kill(thread_id(), SIGUSR1));
    await_caught_anywhere(1);
}

TEST(only_a_thread_itself_may_queue_a_kernel_code) {
    start_other(SIGUSR1);
    siginfo_t info = {.si_signo = SIGUSR1, .si_code = SI_USER};
    CHECK_ERRNO(syscall(SYS_rt_tgsigqueueinfo, getpid(), other, SIGUSR1, &info), EPERM);
    MUST(syscall(SYS_rt_tgsigqueueinfo, getpid(), thread_id(), SIGUSR1, &info));
    CHECK(caught_here == 1 && last_caught.si_code == SI_USER);
}

TEST(an_ended_threads_id_is_refused) {
    join(spawn(publish_id, NULL));
    while (syscall(SYS_tgkill, getpid(), other, 0) == 0) sched_yield(); // The id outlives the join briefly.
    CHECK_EQ(errno, ESRCH);
    CHECK_ERRNO(sched_getscheduler(other), ESRCH);
    CHECK_ERRNO(getpriority(PRIO_PROCESS, other), ESRCH);
}

TEST(queries_accept_it_and_bind_nothing) {
    Crowd *crowd = gather(100, NULL);
    for (int i = 0; i < crowd->size; i++) {
        cpu_set_t cpus;
        CHECK_EQ(pthread_getaffinity_np(crowd->threads[i], sizeof cpus, &cpus), 0);
        CHECK_OP(CPU_COUNT(&cpus), >, 0);
        CHECK_EQ(pthread_getschedparam(crowd->threads[i], &(int){0}, &(struct sched_param){0}), 0);
    }
    check_few_kernel_threads();
    dismiss(crowd);
}

TEST(scheduling_queries) {
    start_other(SIGUSR1);
    CHECK_EQ(sched_getscheduler(other), sched_getscheduler(getpid()));
    CHECK_EQ(getpriority(PRIO_PROCESS, other), getpriority(PRIO_PROCESS, getpid()));
    CHECK_EQ(syscall(SYS_ioprio_get, 1, other), syscall(SYS_ioprio_get, 1, getpid()));
    MUST(sched_getparam(other, &(struct sched_param){0}));
    MUST(sched_rr_get_interval(other, &(struct timespec){0}));
    MUST(syscall(SYS_sched_getattr, other, (uint64_t[6]){0}, 48, 0));
}

TEST(process_queries) {
    start_other(SIGUSR1);
    CHECK_EQ(getpgid(other), getpgid(0));
    CHECK_EQ(getsid(other), getsid(0));
    MUST(prlimit(other, RLIMIT_NOFILE, NULL, &(struct rlimit){0}));
    MUST(syscall(SYS_capget, (int[]){0x20080522, other}, (uint32_t[6]){0}));
    MUST(syscall(SYS_get_robust_list, other, &(void *){NULL}, &(size_t){0}));
    char from = 'x', to = 0;
    CHECK_EQ(process_vm_readv(other, &(struct iovec){&to, 1}, 1, &(struct iovec){&from, 1}, 1, 0), 1);
    CHECK_EQ(to, 'x');
}

TEST(a_thread_can_own_a_descriptors_signal) {
    pthread_t thread = start_other(SIGIO);
    Pair pair = pipe_pair();
    struct f_owner_ex owner = {F_OWNER_TID, other}, reported;
    MUST(fcntl(pair.in, F_SETOWN_EX, &owner));
    MUST(fcntl(pair.in, F_GETOWN_EX, &reported));
    CHECK_EQ(reported.pid, other);
    MUST(ioctl(pair.in, FIOASYNC, &(int){1}));
    put_byte(pair.out, 'x');
    CHECK_EQ(join(thread), 1);
}

static void signal_from_timer(pid_t target) {
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGUSR1, ._sigev_un._tid = target};
    MUST(timer_create(CLOCK_MONOTONIC, &event, &timer));
    MUST(timer_settime(timer, 0, &(struct itimerspec){.it_value = {0, MS}}, NULL));
}

TEST_ON_EACH_THREAD(a_timer_can_name_a_thread) {
    pthread_t thread = start_other(SIGUSR1);
    signal_from_timer(other);
    CHECK_EQ(join(thread), 1);
    signal_from_timer(thread_id());
    CHECK_EQ(sleep_until_caught(NULL), 1);
    CHECK_EQ(last_caught.si_code, SI_TIMER);
}
