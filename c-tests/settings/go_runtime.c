// A Go runtime needs kernel threads, and is noticed whenever it is loaded.
#include "../identity/callers.h"
#include "probe.h"
#include <dlfcn.h>
#include <sys/mman.h>

static void load_go(void) { CHECK(dlopen(sibling_path("libgo.so"), RTLD_NOW)); }

HELPER(with_go) { load_go(), run_threads(NULL); }

TEST_ON_MAIN(loaded_before_the_first_thread) {
    Probe result = probe("with_go", NULL);
    check_native_with_one_line(&result, "eastio: running on kernel threads: the program holds a Go");
}

HELPER(with_go_later) {
    enum { THREADS = 100 };
    check_runtime_works();
    load_go();
    Crowd *crowd = gather(THREADS, NULL);
    CHECK_OP(kernel_thread_count(), >, THREADS);
    dismiss(crowd);
}

TEST_ON_MAIN(loaded_later) {
    Output output = run_self("with_go_later", (const char *[]){"EASTIO_LOG", NULL});
    CHECK_STR(output.err, on_fibers() ? "eastio: giving every thread a kernel thread: the program has loaded a Go runtime\n" : "");
    CHECK_EQ(output.status, 0);
}

// A program that looks for the header in other files has it among its constants.
TEST_ON_MAIN(a_constant_copy_of_the_header_is_no_runtime) {
    __attribute__((aligned(16), used)) static const char header[32] = "\xff Go buildinf:\x08\x02";
    check_runtime_works();
}

TEST_ON_MAIN(the_search_passes_over_variables_that_the_program_has_protected) {
    __attribute__((aligned(4096))) static char secret[4096] = "initialised, and so among the bytes of the file";
    MUST(mprotect(secret, sizeof secret, PROT_NONE));
    check_runtime_works();
}
