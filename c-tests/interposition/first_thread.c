// The first thread may be made inside any call of libc's, or past the library's pthread_create.
#include "../identity/callers.h"
#include "glibc.h"
#include <locale.h>

void *__libc_malloc(size_t size);
static volatile bool malloc_makes_thread;
static pthread_t first;

// jemalloc does the same, when it is told to have a background thread.
void *malloc(size_t size) {
    if (malloc_makes_thread) {
        malloc_makes_thread = false;
        first = spawn(expect_fiber, NULL);
    }
    return __libc_malloc(size);
}

// The second call would hang on a lock that the first had left in disorder.
static void check_first_thread_inside(void (*call)(void)) {
    malloc_makes_thread = true;
    call();
    CHECK(!malloc_makes_thread);
    join(first);
    call();
    check_runtime_works();
}

static const char *plugin;

static void make_locale(void) { freelocale(newlocale(LC_CTYPE_MASK, "POSIX", NULL)); }
static void change_locale(void) { setlocale(LC_ALL, "C.UTF-8"), CHECK(setlocale(LC_ALL, "C")); }
static void load_library(void) { CHECK(dlopen(plugin, RTLD_NOW)); }
static void miss_symbol(void) { CHECK(!dlsym(RTLD_DEFAULT, "no_such_symbol") && strstr(dlerror(), "no_such_symbol")); }
static void set_variable(void) { MUST(setenv("A_NEW_VARIABLE", "1", true)); }

TEST_ON_MAIN(inside_newlocale) { check_first_thread_inside(make_locale); }
TEST_ON_MAIN(inside_setlocale) { check_first_thread_inside(change_locale); }
TEST_ON_MAIN(inside_dlopen) { plugin = sibling_path("../threads/libcounter.so"), check_first_thread_inside(load_library); }
TEST_ON_MAIN(inside_a_failing_dlsym) { check_first_thread_inside(miss_symbol); }
TEST_ON_MAIN(inside_setenv) { check_first_thread_inside(set_variable); }

TEST_ON_MAIN(a_pending_message_of_dlerror_is_kept) {
    CHECK(!dlopen("/no/such/library", RTLD_NOW));
    start_runtime();
    const char *message = dlerror();
    CHECK(message && strstr(message, "/no/such/library"));
}

TEST_ON_MAIN(no_message_is_left_for_dlerror) {
    start_runtime();
    CHECK(!dlerror());
}

static void check_first_thread_through(void *handle) {
    __typeof__(pthread_create) *create = dlsym(handle, "pthread_create");
    CHECK(create);
    CHECK_EQ(create(&first, NULL, expect_fiber, NULL), 0);
    join(first);
    check_runtime_works();
}

TEST_ON_MAIN(through_the_next_definition) { check_first_thread_through(RTLD_NEXT); }
// This is the next definition for a library that is preloaded after eastio.
TEST_ON_MAIN(through_glibcs_handle) { check_first_thread_through(glibc_handle("libpthread.so.0")); }
