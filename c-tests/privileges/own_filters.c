// A seccomp filter that allows all that the program does never ends it, whenever it is installed.
#include "../signals/handlers.h"
#include "filters.h"
#include <malloc.h>

// What `work` and the harness call, on any glibc.
static const int USED[] = {
    SYS_read, SYS_write, SYS_close, SYS_socketpair, SYS_mmap, SYS_munmap, SYS_mprotect, SYS_madvise, SYS_brk,
    SYS_clone, 435 /* clone3 */, 334 /* rseq */, SYS_set_robust_list, SYS_futex, SYS_exit, SYS_exit_group, SYS_getrandom,
    SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_getpid, SYS_gettid, SYS_tgkill, SYS_nanosleep,
    SYS_clock_nanosleep, SYS_clock_gettime,
};

static void allow_only(const int *calls, int count, int flags) {
    struct sock_filter code[64] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr))};
    for (int i = 0; i < count; i++) code[1 + i] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ, calls[i], count - i, 0);
    code[count + 1] = (struct sock_filter)BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS);
    code[count + 2] = (struct sock_filter)BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW);
    MUST(prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L));
    struct sock_fprog program = {count + 3, code};
    long result = flags ? syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program)
                        : prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
    if (result != 0) skip("seccomp filters");
}

static sem_t signalled;
static void post(int signal __attribute__((unused))) { sem_post(&signalled); }

static void prepare(void) {
    mallopt(M_ARENA_MAX, 1); // Choosing an arena reads /sys.
    sem_init(&signalled, 0, 0);
    MUST(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = post, .sa_flags = SA_RESTART}, NULL));
}

static void work(void) {
    Pair pair = unix_pair(SOCK_STREAM);
    pthread_t reader = spawn(receive_byte, AS_POINTER(pair.in));
    sleep_ms(1);
    CHECK_EQ(pthread_kill(reader, SIGUSR1), 0);
    take(&signalled);
    put_byte(pair.out, 'x');
    CHECK_EQ(join(reader), 'x');
    close_pair(pair);
}

TEST_ON_MAIN(before_the_first_thread) {
    prepare();
    allow_only(USED, COUNT(USED), 0);
    work();
    _exit(0);
}

TEST_ON_MAIN(before_the_first_thread_through_syscall) {
    prepare();
    allow_only(USED, COUNT(USED), SECCOMP_FILTER_FLAG_TSYNC);
    work();
    _exit(0);
}

TEST_ON_EACH_THREAD(on_one_thread) {
    prepare();
    Crowd *bystanders = gather(20, NULL);
    allow_only(USED, COUNT(USED), 0);
    work();
    dismiss(bystanders);
    _exit(0);
}

static atomic_bool is_filtered;
static pthread_mutex_t held = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

// Keeps values in registers, an id and a lock across the change.
static void *spin(void *unused) {
    pid_t id = thread_id();
    CHECK_EQ(pthread_mutex_lock(&held), 0);
    sem_post(&signalled);
    double half = 0;
    long count = 0;
    for (; !is_filtered; count++) half += 0.5;
    CHECK_EQ(2 * half, count);
    CHECK_EQ(pthread_mutex_unlock(&held), 0);
    CHECK_EQ(thread_id(), id);
    return unused;
}

static void *stay_with_a_pending_signal(void *fd) {
    block(SIGUSR2);
    send_to(pthread_self(), SIGUSR2);
    get_byte(AS_INT(fd));
    CHECK_EQ(caught_here, 0);
    unblock(SIGUSR2);
    return AS_POINTER(caught_here);
}

TEST_ON_EACH_THREAD(on_every_thread_whatever_it_is_doing) {
    prepare();
    handle(SIGUSR2, 0, record);
    Pair pair = unix_pair(SOCK_STREAM);
    Crowd *bystanders = gather(100, NULL);
    pthread_t reader = spawn(receive_byte, AS_POINTER(pair.in)), holder = spawn(stay_with_a_pending_signal, AS_POINTER(pair.in));
    wait_until_blocked();
    pthread_t spinner = spawn(spin, NULL);
    take(&signalled);
    allow_only(USED, COUNT(USED), SECCOMP_FILTER_FLAG_TSYNC);
    is_filtered = true;
    join(spinner);
    CHECK_EQ(pthread_kill(reader, SIGUSR1), 0);
    take(&signalled);
    put_byte(pair.out, 'x'), put_byte(pair.out, 'x');
    CHECK_EQ(join(reader), 'x');
    CHECK_EQ(join(holder), 1);
    work();
    dismiss(bystanders);
    _exit(0);
}

static pthread_barrier_t together;

static void *filter_self(void *unused) {
    pthread_barrier_wait(&together);
    allow_only(USED, COUNT(USED), 0);
    work();
    return unused;
}

TEST(by_many_threads_at_once) {
    enum { THREADS = 16 };
    prepare();
    pthread_barrier_init(&together, NULL, THREADS);
    join_all(spawn_all(THREADS, filter_self), THREADS);
}

static void *write_in_strict_mode(void *fd) {
    MUST(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT));
    put_byte(AS_INT(fd), 'x');
    syscall(SYS_exit, 0);
    return NULL;
}

TEST(in_strict_mode) {
    if (prctl(PR_GET_SECCOMP) != 0) skip("a process with no filter");
    Pair pair = unix_pair(SOCK_STREAM);
    join(spawn(write_in_strict_mode, AS_POINTER(pair.out)));
    CHECK_EQ(get_byte(pair.in), 'x');
}

static atomic_int cleanups;
static void count_cleanup(void *unused __attribute__((unused))) { cleanups++; }

static void *read_with_cleanup(void *fd) {
    pthread_cleanup_push(count_cleanup, NULL);
    get_byte(AS_INT(fd));
    pthread_cleanup_pop(0);
    return NULL;
}

static pthread_mutex_t robust;
static void *die_holding_robust_lock(void *fd) { return get_byte(AS_INT(fd)), AS_POINTER(pthread_mutex_lock(&robust)); }

TEST(earlier_threads_keep_their_cancellation_locks_and_clocks) {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes), pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&robust, &attributes);
    Pair never = pipe_pair(), later = pipe_pair();
    pthread_t reader = spawn(read_with_cleanup, AS_POINTER(never.in)), owner = spawn(die_holding_robust_lock, AS_POINTER(later.in));
    wait_until_blocked();
    filter_call(SYS_timerfd_settime, ANY_ARGUMENT, SECCOMP_RET_KILL_PROCESS, SECCOMP_FILTER_FLAG_TSYNC);
    wait_until_blocked();
    clockid_t clock;
    cpu_set_t cpus;
    CHECK_EQ(pthread_getcpuclockid(reader, &clock), 0);
    CHECK_OP(clock_ns(clock), >, 0);
    CHECK_EQ(pthread_getaffinity_np(reader, sizeof cpus, &cpus), 0);
    CHECK_EQ(pthread_cancel(reader), 0);
    CHECK_EQ(join(reader), (intptr_t)PTHREAD_CANCELED);
    CHECK_EQ(cleanups, 1);
    put_byte(later.out, 'x');
    CHECK_EQ(join(owner), 0);
    CHECK_EQ(pthread_mutex_lock(&robust), EOWNERDEAD);
}

TEST_ON_EACH_THREAD(one_that_spares_eastio_leaves_the_threads_fibers) {
    filter_call(SYS_ptrace, ANY_ARGUMENT, SECCOMP_RET_KILL_PROCESS, SECCOMP_FILTER_FLAG_TSYNC);
    check_runtime_works();
}

static int forbidden;

static void forbid_and_work(void) {
    filter_call(forbidden, ANY_ARGUMENT, SECCOMP_RET_KILL_PROCESS, SECCOMP_FILTER_FLAG_TSYNC);
    work();
    _exit(0);
}

static void start_forbid_and_work(void) { start_runtime(), forbid_and_work(); }

// Shows that the list of eastio's own calls leaves none out that this work makes it use.
TEST_ON_MAIN(no_other_call_is_needed) {
    enum { CALLS = 470 };
    prepare();
    MUST(dup2(temporary_file(), STDERR_FILENO));
    for (forbidden = 0; forbidden < CALLS; forbidden++) {
        bool is_used = false;
        for (int i = 0; i < COUNT(USED); i++) is_used |= USED[i] == forbidden;
        int status = is_used ? 0 : wait_for(fork_child(forbid_and_work)) ?: wait_for(fork_child(start_forbid_and_work));
        if (status == EXIT_SKIPPED) skip("seccomp filters");
        if (status != 0) dup2(STDOUT_FILENO, STDERR_FILENO), FAIL("status %d without call %d", status, forbidden);
    }
}
