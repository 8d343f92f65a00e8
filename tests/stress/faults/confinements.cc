#include "confinements.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "../common/process.h"

namespace {

constexpr uid_t UNUSED_UID = 64'123;  // RLIMIT_NPROC counts all of a user's tasks, and spares root

void install_filter(std::vector<sock_filter> code) {
    code.insert(code.begin(), BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)));
    code.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
    sock_fprog program = {static_cast<unsigned short>(code.size()), code.data()};
    REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    REQUIRE(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program) == 0);
}

// What systemd's MemoryDenyWriteExecute does to mprotect on kernels without PR_SET_MDWE.
void filter_new_code() {
    install_filter({
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mprotect, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[2])),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, PROT_EXEC, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
    });
}

// A filter written for a blocking program has no reason to allow an event loop's calls.
void filter_event_calls() {
    filter_calls({SYS_epoll_create1, SYS_epoll_ctl, SYS_epoll_wait, SYS_epoll_pwait, SYS_epoll_pwait2,
                  SYS_eventfd2, SYS_signalfd4, SYS_timerfd_create, SYS_preadv2, SYS_pwritev2, SYS_membarrier},
                 SECCOMP_RET_ERRNO | EPERM);
}

void deny_write_execute() {
    constexpr int SET_MDWE = 65, REFUSE_EXEC_GAIN = 1;
    if (prctl(SET_MDWE, REFUSE_EXEC_GAIN, 0, 0, 0)) die("PR_SET_MDWE needs Linux 6.3: %m");
}

void hide_proc() {
    REQUIRE(unshare(CLONE_NEWNS) == 0 && mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0);
    REQUIRE(mount("empty", "/proc", "tmpfs", 0, nullptr) == 0);
}

// Removed first, so that nothing is left behind; it still serves as an empty root.
void enter_empty_root() {
    char path[] = "/tmp/eastio-root-XXXXXX";
    REQUIRE(mkdtemp(path) && chdir(path) == 0 && rmdir(path) == 0 && chroot(".") == 0);
}

void set_limit(__rlimit_resource resource, rlim_t value) {
    rlimit limit = {value, value};
    REQUIRE(setrlimit(resource, &limit) == 0);
}

}  // namespace

void filter_calls(const std::vector<long> &calls, unsigned action) {
    std::vector<sock_filter> code;
    for (unsigned call : calls) {
        code.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1));
        code.push_back(BPF_STMT(BPF_RET | BPF_K, action));
    }
    install_filter(code);
}

std::vector<Confinement> confinements() {
    const char *const stage_names[] = {"before exec", "before the first thread", "once threads have run"};
    std::vector<Confinement> all;
    for (Stage stage : {BEFORE_EXEC, BEFORE_THREADS, AFTER_THREADS}) {
        auto add = [&](const std::string &name, bool causes_shortages, std::function<void()> apply) {
            all.push_back({name + ", " + stage_names[stage], stage, causes_shortages, apply});
        };
        for (rlim_t megabytes : {16, 24, 32, 64, 128, 256, 1024})
            add("RLIMIT_AS " + std::to_string(megabytes) + " MB", true,
                [=] { set_limit(RLIMIT_AS, megabytes << 20); });
        for (rlim_t count : {4, 5, 6, 7, 8, 10, 12, 16, 64})
            add("RLIMIT_NOFILE " + std::to_string(count), true, [=] { set_limit(RLIMIT_NOFILE, count); });
        add("PR_SET_MDWE", false, deny_write_execute);
        add("seccomp against new code", false, filter_new_code);
        add("seccomp against event calls", true, filter_event_calls);
        if (stage == BEFORE_EXEC) {  // the rest would keep the loader from its files
            add("no /proc", false, hide_proc);
            continue;
        }
        add("chroot", false, enter_empty_root);
        for (rlim_t count : {1, 2, 3, 4, 5, 6, 8, 16})
            add("RLIMIT_NPROC " + std::to_string(count), true, [=] {
                set_limit(RLIMIT_NPROC, count);
                REQUIRE(setuid(UNUSED_UID) == 0);
            });
    }
    return all;
}
