// Other preloaded libraries work before eastio and after it.
#include "check.h"
#include <dlfcn.h>

static void *allocate_and_block(void *index) {
    CHECK_EQ(is_fiber(), on_fibers());
    for (int round = 0; round < 20; round++) {
        size_t size = 16 << round % 16;
        volatile char *memory = malloc(size);
        memory[size - 1] = AS_INT(index);
        usleep(10);
        CHECK_EQ(memory[size - 1], index);
        free((void *)memory);
    }
    return NULL;
}

HELPER(allocate_on_threads) {
    CHECK(dlsym(RTLD_DEFAULT, getenv("PRELOADED_SYMBOL")));
    join_all(spawn_all(50, allocate_and_block), 50);
}

static void check_both_orders(const char *library, const char *symbol) {
    const char *ours = getenv("LD_PRELOAD") ?: "";
    setenv("PRELOADED_SYMBOL", symbol, true);
    for (int first = 0; first < 2; first++) {
        char *preload;
        MUST(asprintf(&preload, "LD_PRELOAD=%s %s", first ? library : ours, first ? ours : library));
        Output output = run_self("allocate_on_threads", (const char *[]){preload, NULL});
        CHECK_STR(output.err, "");
        CHECK_EQ(output.status, 0);
    }
}

TEST_ON_MAIN(an_allocator_that_blocks) { check_both_orders(sibling_path("liballocator.so"), "allocator_calls"); }

TEST_ON_MAIN(a_constructor_that_starts_a_thread) {
    check_both_orders(sibling_path("libconstructor.so"), "constructor_thread_id");
}

static void check_jemalloc(void) {
    const char *path = "/usr/lib/x86_64-linux-gnu/libjemalloc.so.2";
    if (access(path, R_OK) != 0 || getenv("EASTIO_TEST_LOADER")) skip("the system's jemalloc and C library");
    check_both_orders(path, "mallctl");
}

TEST_ON_MAIN(jemalloc) { check_jemalloc(); }

// It then makes the process's first thread itself, inside the first malloc.
TEST_ON_MAIN(jemalloc_with_a_background_thread) {
    setenv("MALLOC_CONF", "background_thread:true", true);
    check_jemalloc();
}
