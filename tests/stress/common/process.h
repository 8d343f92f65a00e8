// Starting a process with or without the library, and looking at one.
#pragma once

#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <fstream>
#include <functional>
#include <sstream>
#include <string>
#include <vector>

#include "kernel.h"
#include "support.h"

// An absolute path, or the empty string for "native".
inline std::string parse_library(const std::string &text) {
    if (text == "native") return "";
    char path[PATH_MAX];
    if (!realpath(text.c_str(), path)) die("cannot use the library '%s': %m", text.c_str());
    return path;
}

// Runs this same program again. `prepare` runs in the child, which never outlives its parent.
inline pid_t spawn_self(std::vector<std::string> arguments, const std::string &library,
                        const std::function<void()> &prepare) {
    char program[PATH_MAX];
    REQUIRE(realpath("/proc/self/exe", program));
    fflush(stdout);
    pid_t child = fork();
    REQUIRE(child >= 0);
    if (child) return child;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setenv("LD_PRELOAD", library.c_str(), 1);
    std::vector<char *> argv{program};
    for (std::string &argument : arguments) argv.push_back(argument.data());
    argv.push_back(nullptr);
    prepare();
    execv(program, argv.data());
    die("cannot run %s: %m", program);
}

inline std::string describe_exit(int status) {
    if (WIFSIGNALED(status)) return std::string("killed by a signal: ") + strsignal(WTERMSIG(status));
    return "exit status " + std::to_string(WEXITSTATUS(status));
}

inline std::string read_file(const std::string &path) {
    std::ifstream file(path);
    if (!file) die("cannot read %s: %m", path.c_str());
    std::ostringstream text;
    text << file.rdbuf();
    return text.str();
}

inline std::string proc_path(pid_t pid, const std::string &entry) {
    return "/proc/" + std::to_string(pid) + "/" + entry;
}

// A number from /proc/PID/status, such as "Threads"; 0 if an exited process no longer has it.
inline long status_field(pid_t pid, const std::string &name) {
    std::string status = read_file(proc_path(pid, "status"));
    size_t at = status.find("\n" + name + ":");
    return at == status.npos ? 0 : atol(&status[at + name.size() + 2]);
}

// A file with no name, for a child's input or output.
struct MemoryFile {
    const int fd = memfd_create("stress", MFD_CLOEXEC);
    MemoryFile() { REQUIRE(fd >= 0); }
    MemoryFile(const MemoryFile &) = delete;
    ~MemoryFile() { close(fd); }
    std::string text() const { return read_file("/proc/self/fd/" + std::to_string(fd)); }
};

// A library that quietly stays native passes every other check.
inline bool threads_are_fibers() {
    pthread_t threads[128];
    Semaphore leave;
    long before = kernel::thread_count();
    for (pthread_t &thread : threads)
        thread =
            start_thread([](void *gate) { return static_cast<Semaphore *>(gate)->wait(), gate; }, &leave);
    long added = kernel::thread_count() - before;
    for (size_t i = 0; i < std::size(threads); i++) leave.post();
    for (pthread_t thread : threads) join_thread(thread);
    return added < long(std::size(threads)) / 2;
}

inline void set_handler(int signal, int flags, void (*handler)(int, siginfo_t *, void *)) {
    struct sigaction action = {};
    action.sa_sigaction = handler;
    action.sa_flags = flags | SA_SIGINFO;
    REQUIRE(sigaction(signal, &action, nullptr) == 0);
}

// Returns whether the signal was blocked before.
inline bool mask_signal(int how, int signal) {
    sigset_t set, old;
    sigemptyset(&set);
    sigaddset(&set, signal);
    REQUIRE(pthread_sigmask(how, &set, &old) == 0);
    return sigismember(&old, signal);
}
