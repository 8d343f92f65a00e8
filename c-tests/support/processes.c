// Child processes, and running this program again.
#include "check.h"
#include <libgen.h>

const char *program_path;

char **self_command(const char *name) {
    const char *loader = getenv("EASTIO_TEST_LOADER");
    char *words = strdup(loader ? loader : ""), *rest;
    char **command = calloc(strlen(words) + 3, sizeof *command), **next = command;
    for (char *word = strtok_r(words, " ", &rest); word; word = strtok_r(NULL, " ", &rest)) *next++ = word;
    *next++ = strdup(program_path);
    *next = name ? strdup(name) : NULL;
    return command;
}

void exec_self(const char *name) {
    char **command = self_command(name);
    execv(command[0], command);
    FAIL("cannot run %s", command[0]);
}

char *sibling_path(const char *name) {
    char *path;
    MUST(asprintf(&path, "%s/%s", dirname(strdupa(program_path)), name));
    return path;
}

pid_t fork_child(void (*body)(void)) {
    pid_t child = MUST(fork());
    if (child != 0) return child;
    body();
    _exit(EXIT_SUCCESS);
}

int wait_for(pid_t child) {
    int status;
    CHECK_EQ(TEMP_FAILURE_RETRY(waitpid(child, &status, 0)), child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

Output run_self(const char *name, const char *const *settings) {
    int out = temporary_file(), err = temporary_file();
    pid_t child = MUST(fork());
    if (child == 0) {
        for (; settings && *settings; settings++)
            MUST(strchr(*settings, '=') ? putenv(strdup(*settings)) : unsetenv(*settings));
        MUST(dup2(out, STDOUT_FILENO));
        MUST(dup2(err, STDERR_FILENO));
        exec_self(name);
    }
    Output output = {.status = wait_for(child)};
    MUST(pread(out, output.out, sizeof output.out - 1, 0));
    MUST(pread(err, output.err, sizeof output.err - 1, 0));
    close(out);
    close(err);
    return output;
}
