// Fault signals that are sent to the process are signals like any other, however many come at once.
#include "handlers.h"

static const int faults[] = {SIGILL, SIGTRAP, SIGBUS, SIGFPE, SIGSEGV, SIGSYS};
static siginfo_t seen[NSIG];
static int sent_code;

HANDLER(note) {
    CHECK(!is_blocked(SIGUSR1)); // Only the threads that block the faults block this too.
    seen[number] = *info;
    caught_anywhere++;
}

static void send_all(pid_t process) {
    for (int i = 0; i < COUNT(faults); i++)
        MUST(sent_code == SI_USER ? kill(process, faults[i]) : sigqueue(process, faults[i], (union sigval){100 + i}));
}

static void mask_all(void (*change)(int)) {
    for (int i = 0; i < COUNT(faults); i++) change(faults[i]);
}

static void prepare(int code) {
    sent_code = code;
    for (int i = 0; i < COUNT(faults); i++) handle(faults[i], SA_RESTART, note);
}

static void check_all_seen(pid_t sender) {
    AWAIT(caught_anywhere >= COUNT(faults));
    for (int i = 0; i < COUNT(faults); i++) {
        const siginfo_t *info = &seen[faults[i]];
        CHECK_EQ(info->si_signo, faults[i]);
        CHECK_EQ(info->si_code, sent_code);
        CHECK_EQ(info->si_pid, sender);
        if (sent_code == SI_QUEUE) CHECK_EQ(info->si_value.sival_int, 100 + i);
    }
}

static void check_sent_by_child(void) {
    pid_t child = send_while_stopped(send_all);
    CHECK_EQ(wait_for(child), 0);
    check_all_seen(child);
}

#define TEST_EACH_WAY(name)                                                                        \
    static void body_##name(void);                                                                 \
    TEST_ON_MAIN(name##_by_kill) { prepare(SI_USER), body_##name(); }                              \
    TEST_ON_MAIN(name##_by_sigqueue) { prepare(SI_QUEUE), body_##name(); }                         \
    static void body_##name(void)

TEST_EACH_WAY(to_any_thread) {
    gather(4, NULL);
    check_runtime_works();
    check_sent_by_child();
}

TEST_EACH_WAY(past_a_main_thread_that_blocks_them) {
    gather(4, NULL);
    check_runtime_works();
    mask_all(block), block(SIGUSR1);
    check_sent_by_child();
}

static void *unblock_all(void *unused) { return mask_all(unblock), expect_fiber(unused); }

TEST_EACH_WAY(to_a_thread_that_unblocks_them_later) {
    mask_all(block);
    check_runtime_works();
    send_all(getpid());
    join(spawn(unblock_all, NULL));
    check_all_seen(getpid());
}

static void *wait_for_all(void *unused) {
    for (int i = 0; i < COUNT(faults); i++, caught_anywhere++) CHECK_EQ(sigwaitinfo(ONLY(faults[i]), &seen[faults[i]]), faults[i]);
    return expect_fiber(unused);
}

TEST_EACH_WAY(to_a_thread_that_waits_for_them_later) {
    mask_all(block);
    check_runtime_works();
    send_all(getpid());
    join(spawn(wait_for_all, NULL));
    check_all_seen(getpid());
}

TEST_EACH_WAY(to_a_thread_that_is_already_waiting) {
    mask_all(block);
    check_runtime_works();
    pthread_t waiter = spawn(wait_for_all, NULL);
    wait_until_blocked();
    send_all(getpid());
    join(waiter);
    check_all_seen(getpid());
}
