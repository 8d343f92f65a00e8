// EASTIO_HOOK's selectors. Each thread prints k if it has a kernel thread of its own, or f.
#include "glibc.h"
#include <dlfcn.h>
#include <eastio.h>

static void *report(void *name) {
    pthread_setname_np(pthread_self(), name);
    int (*gather)(eastio_stats_t *) = dlsym(RTLD_DEFAULT, "eastio_stats");
    eastio_stats_t stats;
    // The main thread is bound too.
    bool has_own = !gather || (gather(&stats) == 0 && stats.fibers_bound == 2);
    return AS_POINTER(putchar(has_own ? 'k' : 'f'));
}
static void *special(void *name) { return (char *)report(name) + 1; }
HELPER(three_threads) { join(spawn(report, "first")), join(spawn(report, "conn-1")), join(spawn(special, "third")); }

TEST_ON_MAIN(the_last_match_wins) {
    const char *cases[][2] = {{"EASTIO_HOOK=off,on:name=conn*", "kfk"}, {"EASTIO_HOOK= No : NAME = c?nn* ,", "fkf"},
        {"EASTIO_HOOK=off:fn=spec*", "ffk"}, {"EASTIO_HOOK=off:index=1-2", "kkf"}, {"EASTIO_HOOK=off:lib=rules,on:index=1", "fkk"}};
    for (int i = 0; i < COUNT(cases); i++)
        CHECK_STR(run_self("three_threads", (const char *[]){cases[i][0], NULL}).out, on_fibers() ? cases[i][1] : "kkk");
    Output logged = run_self("three_threads", (const char *[]){cases[2][0], "EASTIO_LOG=info", NULL});
    CHECK_EQ(!!strstr(logged.err, "number 3 is unhooked by rule off:fn=spec*"), on_fibers());
}

HELPER(past_the_symbol) {
    typeof(pthread_create) *create = dlsym(glibc_handle("libpthread.so.0"), "pthread_create");
    void *(*routines[])(void *) = {report, special, report};
    for (int i = 0; i < COUNT(routines); i++) {
        pthread_t thread;
        CHECK_EQ(create(&thread, NULL, routines[i], "name"), 0);
        join(thread);
    }
}

TEST_ON_MAIN(rules_apply_to_a_caller_that_found_glibcs_own_function) {
    Output output = run_self("past_the_symbol", (const char *[]){"EASTIO_HOOK=off:fn=spec*", NULL});
    CHECK_STR(output.out, on_fibers() ? "fkf" : "kkk");
}
