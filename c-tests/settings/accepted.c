// Good settings take effect, silently. Without the library they do nothing.
#include "probe.h"

static Probe quiet_probe(const char *helper, const char *setting, bool hooked) {
    Probe result = probe(helper, setting);
    if (result.output.err[0] || result.fiber != (hooked && on_fibers()))
        FAIL("%s: fiber is %d, standard error is \"%s\"", setting, result.fiber, result.output.err);
    return result;
}

TEST_ON_MAIN(hook_on) {
    const char *settings[] = {"EASTIO_HOOK", "EASTIO_HOOK=", "EASTIO_HOOK=on", "EASTIO_HOOK= ON ,", "EASTIO_HOOK=1",
                              "EASTIO_HOOK=yes", "EASTIO_HOOK=True", "EASTIO_HOOK=off,on"};
    for (int i = 0; i < COUNT(settings); i++) quiet_probe("plain", settings[i], true);
}

TEST_ON_MAIN(hook_off_leaves_the_process_untouched) {
    const char *settings[] = {"EASTIO_HOOK=off", "EASTIO_HOOK= Off ", "EASTIO_HOOK=0", "EASTIO_HOOK=no", "EASTIO_HOOK=FALSE"};
    for (int i = 0; i < COUNT(settings); i++) CHECK_EQ(quiet_probe("plain", settings[i], false).kernel_threads, 2);
}

TEST_ON_MAIN(workers) {
    const char *settings[] = {"EASTIO_WORKERS", "EASTIO_WORKERS=", "EASTIO_WORKERS= 3 ", "EASTIO_WORKERS=16"};
    for (int i = 0; i < COUNT(settings); i++) quiet_probe("plain", settings[i], true);
    // Main, the worker, the monitor, and a few spares.
    CHECK_OP(quiet_probe("plain", "EASTIO_WORKERS=1", true).kernel_threads, <=, 6);
}

TEST_ON_MAIN(stack_size) {
    size_t native = probe("plain", "EASTIO_HOOK=off").stack_size;
    struct { const char *setting; size_t size; } sizes[] = {
        {"EASTIO_STACK_SIZE=256k", 256 << 10},  {"EASTIO_STACK_SIZE=1M", 1 << 20},
        {"EASTIO_STACK_SIZE= 64K ", 64 << 10},  {"EASTIO_STACK_SIZE=16m", 16 << 20},
        {"EASTIO_STACK_SIZE=131072", 128 << 10}, {"EASTIO_STACK_SIZE", native},
    };
    for (int i = 0; i < COUNT(sizes); i++)
        CHECK_EQ(quiet_probe("plain", sizes[i].setting, true).stack_size, on_fibers() ? sizes[i].size : native);
}

HELPER(with_attributes) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    if (getenv("OWN_SIZE")) pthread_attr_setstacksize(&attributes, 2 << 20);
    run_threads(&attributes);
}

TEST_ON_MAIN(stack_size_is_only_for_threads_that_ask_for_none) {
    size_t unasked = quiet_probe("with_attributes", "EASTIO_STACK_SIZE=256k", true).stack_size;
    CHECK_EQ(unasked == 256 << 10, on_fibers());
    setenv("OWN_SIZE", "1", true);
    CHECK_EQ(quiet_probe("with_attributes", "EASTIO_STACK_SIZE=256k", true).stack_size, 2 << 20);
}

TEST_ON_MAIN(log_levels) {
    quiet_probe("plain", "EASTIO_LOG=off", true);
    quiet_probe("plain", "EASTIO_LOG= Warn", true);
    const char *talkative[] = {"EASTIO_LOG=info", "EASTIO_LOG=DEBUG"};
    for (int i = 0; i < COUNT(talkative); i++) {
        Probe result = probe("plain", talkative[i]);
        CHECK_EQ(result.fiber, on_fibers());
        CHECK_EQ(result.output.err[0] != 0, on_fibers());
        if (on_fibers()) CHECK(strncmp(result.output.err, "eastio: ", 8) == 0);
    }
}

TEST_ON_MAIN(the_default_is_one_worker_for_each_allowed_cpu) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(MUST(sched_getcpu()), &one);
    MUST(sched_setaffinity(0, sizeof one, &one));
    Output output = run_self("plain", (const char *[]){"EASTIO_LOG=info", "EASTIO_WORKERS", NULL});
    CHECK_EQ(strstr(output.err, "on 1 worker\n") != NULL, on_fibers());
}
