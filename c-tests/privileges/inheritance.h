// A per-thread setting holds for the caller and all that it starts afterwards, and for nobody else.
#pragma once
#include "../identity/callers.h"

static void (*apply_setting)(void);
static bool (*setting_holds)(void);

static void expect_setting(void) { CHECK(setting_holds()); }
static void expect_no_setting(void) { CHECK(!setting_holds()); }

static inline void require(bool available, const char *what) {
    if (!available) skip(what);
}

// These spin until all have started, so each ends up on a kernel thread of its own.
enum { SPINNERS = 3 };
static atomic_int spinning;

static void expect_setting_on_spare_threads(void) {
    for (spinning++; spinning < SPINNERS;) {}
    expect_setting();
}

static void expect_setting_in_descendants(void) { expect_setting(), dismiss(gather(2, expect_setting)); }

// Set for a second descriptor table, whose threads cannot share the first one's pollers.
static bool needs_kernel_threads;

static void check_inherited(int threads) {
    Crowd *later = gather(threads, expect_setting);
    if (!needs_kernel_threads) check_few_kernel_threads();
    dismiss(later);
    dismiss(gather(SPINNERS, expect_setting_on_spare_threads));
    dismiss(gather(2, expect_setting_in_descendants));
    CHECK_EQ(wait_for(fork_child(expect_setting_in_descendants)), 0);
    expect_setting();
}

static void check_from_caller(int later_threads) {
    Crowd *earlier = gather(20, expect_no_setting);
    apply_setting();
    check_inherited(later_threads);
    dismiss(earlier);
}

static void *apply_and_check(void *unused) {
    check_from_caller(20);
    return expect_fiber(unused);
}

static inline void check_from_thread(void) {
    join(spawn(apply_and_check, NULL));
    expect_no_setting();
    Crowd *unrelated = gather(100, expect_no_setting);
    check_few_kernel_threads();
    dismiss(unrelated);
}

// Makes the cases for apply_NAME() and has_NAME().
#define SETTING_CASE(name, when, ...)                                                              \
    TEST_ON_MAIN(name##_##when) {                                                                  \
        apply_setting = apply_##name, setting_holds = has_##name;                                  \
        require(!setting_holds(), "a process without this setting");                               \
        __VA_ARGS__;                                                                               \
    }
#define TEST_INHERITANCE(name)                                                                     \
    SETTING_CASE(name, before_any_thread, apply_setting(), check_inherited(100))                   \
    SETTING_CASE(name, from_main, check_from_caller(1000))                                           \
    SETTING_CASE(name, from_busy_main, make_main_busy(), check_from_caller(100))                     \
    SETTING_CASE(name, from_a_thread, check_from_thread())
