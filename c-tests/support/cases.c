// The main() of a test program. It prints "ok", "skip" or "FAIL" and the name of each case.
#include "check.h"
#include <sys/resource.h>

typedef struct { const char *name; void (*body)(void); int flags; } Case;
static Case cases[128];
static int case_count;

void register_case(const char *name, void (*body)(void), int flags) {
    CHECK(case_count < COUNT(cases));
    cases[case_count++] = (Case){name, body, flags};
}

static void *run_on_thread(void *test) {
    if (on_fibers()) CHECK(is_fiber());
    ((Case *)test)->body();
    return NULL;
}

static void run_in_place(Case *test) {
    if (test->flags & CASE_ON_MAIN) test->body();
    else join(spawn(run_on_thread, test));
}

// Undoes what a shell or make may have left ignored or blocked.
static void reset_signals(void) {
    for (int number = 1; number < NSIG; number++) signal(number, SIG_DFL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

// Runs a case in its own process group, so that nothing it started outlives it.
static bool run_forked(Case *test, int seconds) {
    sigset_t awaited;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGCHLD);
    sigaddset(&awaited, SIGINT);
    sigaddset(&awaited, SIGTERM);
    sigprocmask(SIG_BLOCK, &awaited, NULL);
    pid_t child = MUST(fork());
    if (child == 0) {
        setpgid(0, 0);
        reset_signals();
        run_in_place(test);
        exit(EXIT_SUCCESS);
    }
    setpgid(child, child);
    struct timespec limit = {seconds, 0};
    int woken_by;
    do woken_by = sigtimedwait(&awaited, NULL, &limit);
    while (woken_by < 0 && errno == EINTR);
    kill(-child, SIGKILL);
    int status = wait_for(child);
    if (woken_by == SIGINT || woken_by == SIGTERM) exit(128 + woken_by);
    sigprocmask(SIG_UNBLOCK, &awaited, NULL); // Discards a SIGCHLD that came late.

    if (woken_by < 0) dprintf(STDOUT_FILENO, "FAIL %s: still running after %d s\n", test->name, seconds);
    else if (status == 0) dprintf(STDOUT_FILENO, "ok %s\n", test->name);
    else if (status == EXIT_SKIPPED) dprintf(STDOUT_FILENO, "skip %s\n", test->name);
    else dprintf(STDOUT_FILENO, "FAIL %s: %s\n", test->name, status < 0 ? strsignal(-status) : "see above");
    return status == 0 || status == EXIT_SKIPPED;
}

static int run_all(void) {
    const char *limit = getenv("EASTIO_TEST_SECONDS");
    int seconds = limit ? atoi(limit) : 60;
    if (seconds <= 0) FAIL("EASTIO_TEST_SECONDS=%s is not a positive number", limit);
    reset_signals();
    syscall(SYS_close_range, 3, ~0U, 0); // Cases take the numbers above stderr to be free.
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL, .sa_flags = SA_NOCLDSTOP}, NULL);
    struct rlimit core;
    MUST(getrlimit(RLIMIT_CORE, &core));
    core.rlim_cur = 0; // Some cases crash on purpose.
    MUST(setrlimit(RLIMIT_CORE, &core));
    bool passed = true;
    for (Case *test = cases; test < cases + case_count; test++)
        if (!(test->flags & CASE_HELPER)) passed &= run_forked(test, seconds);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int argc, char **argv) {
    program_path = realpath(argv[0], NULL);
    if (argc == 1) return run_all();
    for (Case *test = cases; test < cases + case_count; test++) {
        if (strcmp(test->name, argv[1]) != 0) continue;
        run_in_place(test);
        return EXIT_SUCCESS;
    }
    fprintf(stderr, "%s has no case \"%s\". Its cases are:\n", argv[0], argv[1]);
    for (int i = 0; i < case_count; i++) fprintf(stderr, "  %s\n", cases[i].name);
    return 2;
}
