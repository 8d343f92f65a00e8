// A program can use the signal that glibc keeps for setuid, with system calls of its own, as libpsx does.
#include "handlers.h"
#include <dirent.h>

enum { SIGNAL = 33, THREADS = 100 };
static const uint64_t ONLY_IT = 1ULL << (SIGNAL - 1);

typedef struct { void (*handler)(int, siginfo_t *, void *); unsigned long flags; void (*restorer)(void); uint64_t mask; } Action;

static Action glibcs;
static atomic_bool is_ours;
static atomic_int answers;
static __thread volatile int answered_here;

static void answer(int signal, siginfo_t *info, void *context) {
    if (!is_ours) return glibcs.handler(signal, info, context);
    answered_here++, answers++;
}

static void take_it_over(void) {
    MUST(syscall(SYS_rt_sigaction, SIGNAL, NULL, &glibcs, sizeof ONLY_IT));
    Action own = glibcs;
    own.handler = answer;
    MUST(syscall(SYS_rt_sigaction, SIGNAL, &own, NULL, sizeof ONLY_IT));
    is_ours = true;
}

static void check_answered_once(void) { CHECK_EQ(answered_here, answers > 0); }

TEST_ON_EACH_MAIN(every_listed_thread_answers) {
    Crowd *crowd = gather(THREADS, check_answered_once);
    take_it_over();
    DIR *tasks = opendir("/proc/self/task");
    for (struct dirent *task; (task = readdir(tasks));)
        if (atoi(task->d_name)) MUST(syscall(SYS_tkill, atoi(task->d_name), SIGNAL));
    AWAIT(answers == THREADS + 1);
    check_few_kernel_threads();
    dismiss(crowd);
}

static void check_new_user(void) { CHECK_EQ(getuid(), (1 << 30) + getpid()); }

TEST(setuid_still_reaches_every_thread) {
    Crowd *shared = gather(20, NULL), *bound = gather(3, bind_to_kernel_thread);
    take_it_over();
    MUST(syscall(SYS_tkill, thread_id(), SIGNAL));
    CHECK_EQ(answered_here, 1);
    is_ours = false;
    if (!take_unused_user_id()) skip("a second user id");
    shared->check = bound->check = check_new_user;
    dismiss(shared), dismiss(bound);
}

TEST_ON_EACH_THREAD(it_can_be_blocked_and_waited_for) {
    take_it_over();
    MUST(syscall(SYS_rt_sigprocmask, SIG_BLOCK, &ONLY_IT, NULL, sizeof ONLY_IT));
    MUST(syscall(SYS_tkill, thread_id(), SIGNAL));
    CHECK_EQ(answered_here, 0);
    CHECK_EQ(syscall(SYS_rt_sigtimedwait, &ONLY_IT, NULL, NULL, sizeof ONLY_IT), SIGNAL);
    MUST(syscall(SYS_tkill, thread_id(), SIGNAL));
    MUST(syscall(SYS_rt_sigprocmask, SIG_UNBLOCK, &ONLY_IT, NULL, sizeof ONLY_IT));
    CHECK_EQ(answered_here, 1);
}

TEST(it_can_be_sent_to_the_process) {
    take_it_over();
    MUST(kill(getpid(), SIGNAL));
    AWAIT(answers == 1);
}
