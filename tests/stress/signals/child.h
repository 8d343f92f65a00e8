// A child process of the calling thread, which lasts as long as this object.
#pragma once

#include "../common/process.h"

class Child {
public:
    // `body` gets `input` as descriptor 0.
    explicit Child(const std::function<void()> &body, int input = 0) : pid(fork()) {
        REQUIRE(pid >= 0);
        if (pid) return;
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(input, 0);
        close_range(3, ~0u, 0);  // or connections that the parent closes would stay open
        body();
        _exit(0);
    }
    Child(const Child &) = delete;
    ~Child() { REQUIRE(kill(pid, SIGKILL) == 0 && TEMP_FAILURE_RETRY(waitpid(pid, nullptr, 0)) == pid); }

private:
    const pid_t pid;
};
