// Runs this program again under some settings, and reports how its threads ran.
#pragma once
#include "check.h"

typedef struct { Output output; int fiber; size_t stack_size; int kernel_threads; } Probe;

static void *describe_thread(void *unused) {
    pthread_attr_t attributes;
    size_t size;
    CHECK_EQ(pthread_getattr_np(pthread_self(), &attributes), 0);
    pthread_attr_getstacksize(&attributes, &size);
    printf("%d %zu %d\n", is_fiber(), size, kernel_thread_count());
    return unused;
}

static void *do_nothing(void *unused) { return unused; }

// The second thread would show a message that is printed for each.
static inline void run_threads(const pthread_attr_t *attributes) {
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, attributes, describe_thread, NULL), 0);
    join(thread);
    join(spawn(do_nothing, NULL));
}

HELPER(plain) { run_threads(NULL); }

static inline Probe probe(const char *helper, const char *setting) {
    Probe result = {.output = run_self(helper, (const char *[]){"EASTIO_LOG", setting, NULL})};
    if (result.output.status == EXIT_SKIPPED) skip(result.output.err + strlen("needs "));
    if (result.output.status != 0) FAIL("%s gave status %d: %s", helper, result.output.status, result.output.err);
    int length = 0;
    sscanf(result.output.out, "%d %zu %d\n%n", &result.fiber, &result.stack_size, &result.kernel_threads, &length);
    if (length == 0 || result.output.out[length]) FAIL("unexpected standard output: %s", result.output.out);
    return result;
}

// The threads were kernel threads, and the library, if it is loaded, said why in one line.
static inline void check_native_with_one_line(const Probe *result, const char *start) {
    const char *line = result->output.err;
    CHECK(!result->fiber);
    if (!on_fibers()) CHECK_STR(line, "");
    else if (strncmp(line, start, strlen(start)) != 0 || strlen(line) <= strlen(start) + 1 ||
             strchr(line, '\n') != line + strlen(line) - 1)
        FAIL("expected one line that starts \"%s\", got \"%s\"", start, line);
}
