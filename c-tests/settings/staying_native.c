// Where the gate cannot be installed, the program runs on kernel threads, and one line says why.
#include "probe.h"
#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/prctl.h>

enum { SET_MDWE = 65, MDWE_REFUSE_EXEC_GAIN = 1, BREAKPOINT = 0xcc };

static void check_stays_native(const char *helper) {
    Probe result = probe(helper, NULL);
    check_native_with_one_line(&result, "eastio: running on kernel threads: ");
}

// Does what a debugger would, on the `mov $NUMBER, %eax` before a syscall that this program never makes.
HELPER(with_a_breakpoint) {
    unsigned char *site = memmem(dlsym(RTLD_DEFAULT, "sched_yield"), 32, "\x0f\x05", 2);
    CHECK(site);
    void *page = (void *)((uintptr_t)(site - 5) & -4096);
    if (mprotect(page, 4096, PROT_READ | PROT_WRITE | PROT_EXEC) != 0) skip("the right to change code");
    site[-5] = BREAKPOINT;
    MUST(mprotect(page, 4096, PROT_READ | PROT_EXEC));
    run_threads(NULL);
}

TEST_ON_MAIN(a_site_that_differs_from_its_file) { check_stays_native("with_a_breakpoint"); }

HELPER(with_code_changes_forbidden) {
    if (prctl(SET_MDWE, MDWE_REFUSE_EXEC_GAIN, 0L, 0L, 0L) != 0) skip("Linux 6.3");
    run_threads(NULL);
}

TEST_ON_MAIN(a_policy_against_changing_code) { check_stays_native("with_code_changes_forbidden"); }

static int wait_for_ever(void *unused __attribute__((unused))) { return syscall(SYS_pause); }

HELPER(with_a_cloned_thread) {
    static char stack[1 << 16] __attribute__((aligned(16)));
    MUST(clone(wait_for_ever, stack + sizeof stack, CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD, NULL));
    run_threads(NULL);
}

TEST_ON_MAIN(a_thread_that_already_runs) { check_stays_native("with_a_cloned_thread"); }

HELPER(with_a_sanitizer) {
    CHECK(dlopen(sibling_path("libsanitizer.so"), RTLD_NOW | RTLD_GLOBAL));
    run_threads(NULL);
}

TEST_ON_MAIN(a_sanitizer) { check_stays_native("with_a_sanitizer"); }
