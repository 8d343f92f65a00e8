// A seccomp filter stops the child at the chosen calls only, and ptrace then changes their result.
#include "launcher.h"

#include <fcntl.h>
#include <linux/seccomp.h>
#include <sys/ptrace.h>
#include <sys/resource.h>

#include "../common/process.h"
#include "confinements.h"

namespace {

constexpr int TIME_LIMIT_SECONDS = 10;

volatile pid_t group;
volatile sig_atomic_t timed_out;

void inject(pid_t thread, const Injection &injection) {
    user_regs_struct registers;
    if (ptrace(PTRACE_GETREGS, thread, 0, &registers)) return;  // another thread has ended the process
    if (int error = injection.decide(thread, registers)) {
        registers.orig_rax = -1;  // skips the call
        registers.rax = -error;
        ptrace(PTRACE_SETREGS, thread, 0, &registers);
    }
}

// Returns the child's status, once it and all that it left behind have gone.
int supervise(pid_t child, const Injection &injection) {
    int status, child_status = 0;
    for (pid_t thread; (thread = waitpid(-1, &status, __WALL)) > 0;) {
        if (WIFSTOPPED(status)) {
            int event = status >> 16;
            if (event == PTRACE_EVENT_SECCOMP) inject(thread, injection);
            ptrace(PTRACE_CONT, thread, 0, event ? 0 : WSTOPSIG(status));
        } else if (thread == child) {
            child_status = status;
            kill(-child, SIGKILL);
        }
    }
    return child_status;
}

}  // namespace

Run launch(const std::vector<std::string> &arguments, const std::string &library, const Injection &injection,
           const std::function<void()> &prepare) {
    MemoryFile output;
    int attached[2];
    REQUIRE(pipe2(attached, O_CLOEXEC) == 0);
    pid_t child = spawn_self(arguments, library, [&] {
        char byte;
        rlimit no_core = {};
        REQUIRE(read(attached[0], &byte, 1) == 1 && setrlimit(RLIMIT_CORE, &no_core) == 0);
        REQUIRE(dup2(output.fd, 1) == 1 && dup2(output.fd, 2) == 2);
        closefrom(3);
        if (!injection.calls.empty()) filter_calls(injection.calls, SECCOMP_RET_TRACE);
        prepare();
    });
    REQUIRE(setpgid(child, child) == 0);
    constexpr long OPTIONS = PTRACE_O_TRACESECCOMP | PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK |
                             PTRACE_O_TRACEVFORK | PTRACE_O_EXITKILL;
    if (!injection.calls.empty() && ptrace(PTRACE_SEIZE, child, 0, OPTIONS))
        die("cannot trace the workload: %m");
    REQUIRE(write(attached[1], "", 1) == 1);
    for (int fd : attached) close(fd);

    group = child;
    timed_out = false;
    set_handler(SIGALRM, SA_RESTART,
                [](int, siginfo_t *, void *) { timed_out = true, kill(-group, SIGKILL); });
    alarm(TIME_LIMIT_SECONDS);
    int status = supervise(child, injection);
    alarm(0);
    return {status, bool(timed_out), output.text()};
}
