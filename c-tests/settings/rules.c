// EASTIO_HOOK's selectors. An unhooked thread shows as a kernel thread with its name.
#include "check.h"
#include <glob.h>

static void *report(void *name) {
    pthread_setname_np(pthread_self(), name);
    glob_t tasks;
    CHECK_EQ(glob("/proc/self/task/*/comm", 0, NULL, &tasks), 0);
    bool has_own = false;
    for (size_t i = 0; i < tasks.gl_pathc; i++) {
        char text[32] = "";
        int fd = open(tasks.gl_pathv[i], O_RDONLY);
        has_own |= read(fd, text, sizeof text) > 0 && !strncmp(text, name, strlen(name));
        close(fd);
    }
    pthread_setname_np(pthread_self(), "done");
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
