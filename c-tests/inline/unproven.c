// What may be code or data is left as it is, and its calls are still seen.
#include "inline.h"

static void *library;

static void *check_calls(void *unused) {
    static const char call[] = "\xb8\xba\0\0\0\x0f\x05\xc3";
    long (*unproven)(void) = dlsym(library, "without_unwind_data"), (*proven)(void) = dlsym(library, "round_a_table");
    CHECK(memcmp(dlsym(library, "table_outside"), call, sizeof call - 1) == 0);
    CHECK(memcmp(dlsym(library, "table_inside"), call, sizeof call - 1) == 0);
    // After a fallback, such a call gives the kernel thread's id, which then works as well.
    if (unproven() != thread_id()) CHECK(getenv("WITHOUT_DISPATCH"));
    CHECK_EQ(syscall(SYS_tgkill, getpid(), unproven(), 0), 0);
    CHECK_EQ(proven(), thread_id());
    return unused;
}

static void check_in_place(void) { check_calls(NULL); }

// With every call trapped, only another process can count them.
static void check_parent_has_few_kernel_threads(void) { CHECK_OP(count_kernel_threads(getppid(), NULL), <, 50); }

static void check_everywhere(void) {
    bool stays_on_fibers = !getenv("WITHOUT_DISPATCH");
    join_all(spawn_all(20, check_calls), 20);
    CHECK_EQ(wait_for(fork_child(check_in_place)), 0);
    CHECK_EQ(system("exit 3"), 3 << 8);
    check_in_place();
    Crowd *crowd = gather(100, NULL);
    if (stays_on_fibers && on_fibers()) CHECK_EQ(wait_for(fork_child(check_parent_has_few_kernel_threads)), 0);
    dismiss(crowd);
}

static void note_dispatch(void) {
    if (!has_user_dispatch()) setenv("WITHOUT_DISPATCH", "1", 1);
}

TEST_ON_MAIN(loaded_before_the_first_thread) {
    note_dispatch();
    library = load("libunproven.so");
    check_everywhere();
}

static void check_once_loaded(void) {
    if (library) check_in_place();
}

static void bind_then_check(void) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    bind_to_kernel_thread();
    check_once_loaded();
}

TEST_ON_MAIN(loaded_beside_other_threads) {
    note_dispatch();
    Crowd *shared = gather(20, check_once_loaded), *bound = gather(3, bind_then_check);
    library = load("libunproven.so");
    dismiss(shared), dismiss(bound);
    check_everywhere();
}
