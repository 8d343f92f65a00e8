#include "injections.h"

#include <sys/syscall.h>
#include <sys/uio.h>

#include <algorithm>
#include <filesystem>

#include "../common/process.h"

const std::vector<Shortage> SHORTAGES = {
    {"mmap", {SYS_mmap, SYS_mremap}, ENOMEM, true},
    {"mprotect", {SYS_mprotect}, ENOMEM, false},
    {"clone", {SYS_clone, SYS_clone3}, EAGAIN, true},
    {"epoll_create", {SYS_epoll_create, SYS_epoll_create1}, EMFILE, true},
    {"epoll_ctl", {SYS_epoll_ctl}, ENOSPC, true},
    {"eventfd", {SYS_eventfd, SYS_eventfd2}, EMFILE, false},
    {"timerfd", {SYS_timerfd_create}, EMFILE, false},
    {"signalfd", {SYS_signalfd, SYS_signalfd4}, EMFILE, false},
};

namespace {

bool is_in(const std::string &object, pid_t thread, unsigned long address) {
    std::ifstream maps(proc_path(thread, "maps"));
    unsigned long start, end;
    for (std::string line; getline(maps, line);)
        if (sscanf(line.c_str(), "%lx-%lx", &start, &end) == 2 && start <= address && address < end)
            return line.find(object) != line.npos;
    return false;
}

// The kernel takes no memory to change or remove a registration, so those calls never run short.
bool can_run_short(const user_regs_struct &call) {
    constexpr unsigned EPOLL_ADD = 1;
    if (call.orig_rax == SYS_signalfd4) return int(call.rdi) == -1;
    return call.orig_rax != SYS_epoll_ctl || call.rsi == EPOLL_ADD;
}

int refuse_guards(pid_t, const user_regs_struct &call) {
    constexpr unsigned GUARD_INSTALL = 102, GUARD_REMOVE = 103;
    return call.rdx == GUARD_INSTALL || call.rdx == GUARD_REMOVE ? EINVAL : 0;
}

int refuse_nowait(pid_t thread, const user_regs_struct &call) {
    std::error_code closed;
    std::string file =
        std::filesystem::read_symlink(proc_path(thread, "fd/" + std::to_string(int(call.rdi))), closed);
    bool lacks_it = file.rfind("pipe:", 0) == 0 || file == "anon_inode:[timerfd]";
    return (call.r9 & RWF_NOWAIT) && lacks_it ? EOPNOTSUPP : 0;
}

int refuse_call(pid_t, const user_regs_struct &) { return ENOSYS; }

}  // namespace

Injection fail_calls(const Shortage &shortage, const std::string &object, long first, long last, long &seen) {
    return {shortage.calls, [=, &seen](pid_t thread, const user_regs_struct &call) {
                if (!can_run_short(call) || !is_in(object, thread, call.rip)) return 0;
                seen++;
                return first <= seen && seen <= last ? shortage.error : 0;
            }};
}

std::vector<std::pair<std::string, Injection>> old_kernels() {
    static const std::vector<std::pair<std::string, Injection>> features = {
        {"MADV_GUARD_INSTALL", {{SYS_madvise}, refuse_guards}},
        {"RWF_NOWAIT", {{SYS_preadv2, SYS_pwritev2}, refuse_nowait}},
        {"epoll_pwait2", {{SYS_epoll_pwait2}, refuse_call}},
        {"close_range", {{SYS_close_range}, refuse_call}},
        {"clone3", {{SYS_clone3}, refuse_call}},
    };
    Injection all = {{}, [](pid_t thread, const user_regs_struct &call) {
                         for (auto &[name, feature] : features)
                             if (std::count(feature.calls.begin(), feature.calls.end(), call.orig_rax))
                                 return feature.decide(thread, call);
                         return 0;
                     }};
    for (auto &[name, feature] : features)
        all.calls.insert(all.calls.end(), feature.calls.begin(), feature.calls.end());
    auto kernels = features;
    kernels.emplace_back("any newer feature", all);
    return kernels;
}
