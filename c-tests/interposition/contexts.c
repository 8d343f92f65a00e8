// Calls work from places where a hook's own state could be missing: destructors, atexit, constructors
// under the loader's lock, and the program's own coroutines.
#include "check.h"
#include <dlfcn.h>
#include <ucontext.h>

static void *write_a_byte(void *fd) {
    sleep_ms(1);
    put_byte(AS_INT(fd), 'x');
    return NULL;
}

static void use_threads_and_io(void) {
    Pair pair = tcp_pair();
    pthread_t writer = spawn(write_a_byte, AS_POINTER(pair.out));
    putchar(get_byte(pair.in));
    join(writer);
    close_pair(pair);
}

static void check_prints(const char *helper, const char *expected) {
    Output output = run_self(helper, NULL);
    CHECK_STR(output.err, "");
    CHECK_STR(output.out, expected);
    CHECK_EQ(output.status, 0);
}

static pthread_key_t key;

static void destroy_repeatedly(void *rounds) {
    use_threads_and_io();
    pthread_setspecific(key, AS_POINTER(AS_INT(rounds) - 1));
}

static void *set_the_key(void *rounds) { return AS_POINTER(pthread_setspecific(key, rounds)); }

HELPER(in_key_destructors) {
    pthread_key_create(&key, destroy_repeatedly);
    join(spawn(set_the_key, AS_POINTER(4)));
}

TEST_ON_MAIN(key_destructors) { check_prints("in_key_destructors", "xxxx"); }

HELPER(at_exit_of_main) { atexit(use_threads_and_io); }

TEST_ON_MAIN(the_first_thread_made_in_atexit) { check_prints("at_exit_of_main", "x"); }

static void *call_exit(void *unused __attribute__((unused))) { exit(EXIT_SUCCESS); }

HELPER(at_exit_of_a_thread) {
    atexit(use_threads_and_io);
    join(spawn(call_exit, NULL));
}

TEST_ON_MAIN(atexit_run_by_a_thread) { check_prints("at_exit_of_a_thread", "x"); }

static void load_a_library_that_starts_a_thread(void) {
    void *library = dlopen(sibling_path("libconstructor.so"), RTLD_NOW);
    CHECK(library);
    CHECK_EQ(*(long *)dlsym(library, "constructor_thread_id") >= 1 << 22, on_fibers());
}

TEST_ON_MAIN(the_first_thread_made_inside_dlopen) { load_a_library_that_starts_a_thread(); }

TEST(a_thread_made_inside_dlopen) { load_a_library_that_starts_a_thread(); }

static __thread ucontext_t outer, inner;
static __thread int steps;

static void coroutine(void) {
    for (;;) {
        sleep_ms(1);
        steps++;
        MUST(swapcontext(&inner, &outer));
    }
}

static void *drive_a_coroutine(void *unused __attribute__((unused))) {
    MUST(getcontext(&inner));
    inner.uc_stack = (stack_t){.ss_sp = malloc(1 << 16), .ss_size = 1 << 16};
    makecontext(&inner, coroutine, 0);
    while (steps < 5) MUST(swapcontext(&outer, &inner));
    return AS_POINTER(steps);
}

TEST(blocking_on_the_programs_own_coroutine) { CHECK_EQ(join_all(spawn_all(8, drive_a_coroutine), 8), 40); }
