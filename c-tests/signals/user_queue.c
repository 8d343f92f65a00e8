// Standard signals neither need room in the user's queue of pending signals, nor fill it.
#include "../identity/proc_files.h"
#include "handlers.h"
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>

enum { FLOOD = 3000 };
static atomic_int spinner_id;
static atomic_bool may_stop;

static void *spin(void *unused) {
    expect_fiber(NULL);
    spinner_id = kernel_thread_id();
    while (!may_stop || !caught_here) {}
    return unused;
}

static pthread_t start_spinner(Routine routine) {
    handle(SIGUSR1, 0, record);
    pthread_t spinner = spawn(routine, NULL);
    AWAIT(spinner_id);
    return spinner;
}

TEST(a_spinning_thread_is_reached_with_no_room) {
    MUST(setrlimit(RLIMIT_SIGPENDING, &(struct rlimit){0, 0}));
    pthread_t spinner = start_spinner(spin);
    for (int sent = 1; sent <= 10; sent++) {
        send_to(spinner, SIGUSR1);
        AWAIT(caught_anywhere == sent);
    }
    may_stop = true;
    join(spinner);
}

TEST_ON_MAIN(a_signal_for_the_process_reaches_it_with_no_room) {
    MUST(setrlimit(RLIMIT_SIGPENDING, &(struct rlimit){0, 0}));
    may_stop = true;
    pthread_t spinner = start_spinner(spin);
    block(SIGUSR1);
    MUST(kill(getpid(), SIGUSR1));
    join(spinner);
    CHECK_EQ(caught_anywhere, 1);
}

static int queued_for_user(void) {
    char *status = text_of("/proc/self/status");
    int count = atoi(strstr(status, "SigQ:") + strlen("SigQ:"));
    free(status);
    return count;
}

// The bound leaves room for the user's other processes, if it has any.
static void check_flood_merges(pthread_t target) {
    int before = queued_for_user();
    for (int i = 0; i < FLOOD; i++) send_to(target, SIGUSR1);
    CHECK_OP(queued_for_user() - before, <, FLOOD / 10);
    may_stop = true;
}

TEST_ON_MAIN(a_flood_to_a_spinning_thread) {
    take_unused_user_id();
    pthread_t spinner = start_spinner(spin);
    check_flood_merges(spinner);
    join(spinner);
}

// As a thread that gets no CPU would, it takes nothing from the kernel.
static void *spin_deaf(void *unused) {
    uint64_t all = ~0ULL, old;
    expect_fiber(NULL);
    direct_call(SYS_rt_sigprocmask, SIG_SETMASK, (long)&all, (long)&old, sizeof all);
    spinner_id = kernel_thread_id();
    while (!may_stop) {}
    direct_call(SYS_rt_sigprocmask, SIG_SETMASK, (long)&old, 0, sizeof old);
    return spin_until_caught(unused);
}

TEST_ON_MAIN(a_flood_to_a_thread_that_takes_none) {
    take_unused_user_id();
    pthread_t spinner = start_spinner(spin_deaf);
    check_flood_merges(spinner);
    join(spinner);
}

static Pair to_tracer, from_tracer;

static void hold_spinner(void) {
    get_byte(to_tracer.in);
    bool is_held = ptrace(PTRACE_SEIZE, spinner_id, 0, 0) == 0 && ptrace(PTRACE_INTERRUPT, spinner_id, 0, 0) == 0 &&
                   waitpid(spinner_id, NULL, __WALL) == spinner_id;
    put_byte(from_tracer.out, is_held);
    get_byte(to_tracer.in);
}

TEST_ON_MAIN(a_flood_to_a_stopped_thread) {
    if (take_unused_user_id()) MUST(prctl(PR_SET_DUMPABLE, 1L));
    pthread_t spinner = start_spinner(spin);
    to_tracer = pipe_pair(), from_tracer = pipe_pair();
    pid_t tracer = fork_child(hold_spinner);
    prctl(PR_SET_PTRACER, (long)tracer); // Fails where there is no Yama to ask.
    put_byte(to_tracer.out, 'x');
    if (!get_byte(from_tracer.in)) skip("the right to trace a parent");
    check_flood_merges(spinner);
    put_byte(to_tracer.out, 'x');
    CHECK_EQ(wait_for(tracer), 0);
    join(spinner);
}
