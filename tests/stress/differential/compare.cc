#include "compare.h"

#include <poll.h>
#include <sys/syscall.h>

#include "../common/process.h"
#include "player.h"

namespace {

class Player {
public:
    Player(const std::string &scripts, const std::string &library) {
        REQUIRE(pwrite(input.fd, scripts.data(), scripts.size(), 0) == ssize_t(scripts.size()));
        pid = spawn_self({"--play"}, library, [&] {
            setpgid(0, 0);
            REQUIRE(dup2(input.fd, 0) == 0 && dup2(output.fd, 1) == 1);
        });
    }

    // One trace for each finished script, and then the rest of the output and how the player ended.
    std::vector<std::string> traces(std::chrono::milliseconds stall_limit) {
        std::string ending = await_exit(stall_limit), text = output.text();
        std::vector<std::string> traces;
        size_t from = 0;
        for (size_t at; (at = text.find("\n" + END_OF_SCRIPT, from)) != text.npos;
             from = at + 1 + END_OF_SCRIPT.size())
            traces.push_back(text.substr(from, at + 1 - from));
        traces.push_back(text.substr(from) + ending);
        return traces;
    }

private:
    std::string await_exit(std::chrono::milliseconds stall_limit) {
        pollfd exit = {int(syscall(SYS_pidfd_open, pid, 0)), POLLIN, 0};
        REQUIRE(exit.fd >= 0);
        bool hung = false;
        while (!hung && !exit.revents) {
            off_t written = lseek(output.fd, 0, SEEK_CUR);
            hung = poll(&exit, 1, stall_limit.count()) == 0 && lseek(output.fd, 0, SEEK_CUR) == written;
        }
        close(exit.fd);
        kill(-pid, SIGKILL);
        int status;
        REQUIRE(waitpid(pid, &status, 0) == pid);
        return hung ? "(hangs)\n" : status ? "(" + describe_exit(status) + ")\n" : "";
    }

    MemoryFile input, output;
    pid_t pid;
};

long occurrences(const std::string &text, const char *part) {
    long count = 0;
    for (size_t at = 0; (at = text.find(part, at)) != text.npos; at++) count++;
    return count;
}

}  // namespace

std::optional<Difference> Comparison::run(const std::vector<Script> &scripts) {
    std::string text;
    for (const Script &script : scripts) text += format(script) + END_OF_SCRIPT;
    Player oracle(text, ""), subject(text, library);
    auto native = oracle.traces(10s), preloaded = subject.traces(stall_limit);
    if (native.back() != ON_KERNEL_THREADS)
        die("the tester is at fault: a native run ended with\n%s", native.back().c_str());

    for (size_t index = 0; index < scripts.size(); index++) {
        if (native[index] != preloaded[index] || index + 1 == preloaded.size())
            return Difference{index, native[index], preloaded[index]};
        steps += occurrences(native[index], "\n") - occurrences(native[index], " wakes -> ");
        skipped += occurrences(native[index], "-> skipped");
        waits += occurrences(native[index], "-> waits");
    }
    const std::string &wanted = library.empty() ? ON_KERNEL_THREADS : ON_FIBERS;
    if (preloaded.back() == wanted + HAS_BATCHED) has_batched = true;
    else if (checks_ending && preloaded.back() != wanted)
        die("the traces agree, but the player's last line is wrong.\nwanted: %sgot: %s", wanted.c_str(),
            preloaded.back().c_str());
    return std::nullopt;
}
