// Every `syscall` instruction of the program's, and of a library's, is seen and still does what it did.
#include "inline.h"
#include "shapes.h"

typedef long (*Shape)(long number, long entry);

static void check_shape(const char *name, Shape shape) {
    bool has_entries = strstr("in_a_switch at_a_landing_pad", name);
    for (int entry = 0; entry < (has_entries ? 3 : 1); entry++) {
        long id = shape(SYS_gettid, entry);
        if (id != thread_id()) FAIL("%s, at entry %d, gave %ld and not %d", name, entry, id, thread_id());
    }
    if (has_entries) CHECK_EQ(shape(SYS_gettid, 3), SYS_gettid);
    CHECK_EQ(shape(SYS_sched_yield, 0), 0);
    CHECK_EQ(shape(SYS_getpid, 0), getpid());
}

static void *check_program(void *unused) {
#define CHECK_OWN(name) check_shape(#name, name);
    SHAPES(CHECK_OWN)
    return expect_fiber(unused);
}

static void *check_library(void *library) {
#define CHECK_LOADED(name) check_shape(#name, (Shape)dlsym(library, #name));
    SHAPES(CHECK_LOADED)
    return expect_fiber(NULL);
}

TEST(in_the_program) { check_program(NULL); }

TEST(with_every_signal_blocked) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    check_program(NULL);
    bind_to_kernel_thread();
    check_program(NULL);
}

TEST_ON_MAIN(in_a_library_that_was_loaded_first) { join(spawn(check_library, load("libshapes.so"))); }

TEST(in_a_library_that_is_loaded_later) {
    void *library = load("libshapes.so");
    CHECK_EQ(*(long *)dlsym(library, "id_at_load"), thread_id());
    check_library(library);
}

static int count_mappings(void) {
    FILE *maps = fopen("/proc/self/maps", "r");
    int count = 0;
    for (char line[1024]; fgets(line, sizeof line, maps);) count += strstr(line, " r-xp ") != NULL;
    fclose(maps);
    return count;
}

TEST(a_library_that_is_unloaded_leaves_nothing_behind) {
    int before = count_mappings();
    for (int round = 0; round < 20; round++) {
        void *library = load("libshapes.so");
        check_library(library);
        CHECK_EQ(dlclose(library), 0);
    }
    CHECK_EQ(count_mappings(), before);
}

HELPER(all_of_them) {
    join(spawn(check_program, NULL));
    join(spawn(check_library, load("libshapes.so")));
}

HELPER(generated_code) { start_runtime(), kernel_thread_id(); }

static Output audit(const char *helper) {
    if (!has_user_dispatch()) skip("Linux 5.11");
    Output output = run_self(helper, (const char *[]){"EASTIO_AUDIT=on", "EASTIO_LOG", NULL});
    CHECK_EQ(output.status, 0);
    return output;
}

TEST_ON_MAIN(the_audit_finds_none_unpatched) {
    Output output = audit("all_of_them");
    CHECK_STR(output.err, "");
}

TEST_ON_MAIN(the_audit_reports_generated_code) {
    Output output = audit("generated_code");
    CHECK_EQ(strstr(output.err, "eastio: audit: no patch caught gettid at 0x") == output.err, on_fibers());
}
