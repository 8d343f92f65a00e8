// no_new_privs, seccomp and Landlock.
#include "inheritance.h"
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <ucontext.h>

static void apply_no_new_privs(void) { MUST(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)); }
static bool has_no_new_privs(void) { return prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1; }
TEST_INHERITANCE(no_new_privs)

// A filter that gives getppid, and nothing else, the verdict.
static const struct sock_fprog *getppid_filter(uint32_t verdict) {
    static struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getppid, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    static const struct sock_fprog filter = {COUNT(code), code};
    code[2].k = verdict;
    return &filter;
}

static void install(int flags, uint32_t verdict) {
    apply_no_new_privs();
    long result = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, getppid_filter(verdict));
    require(result >= 0, "seccomp filters");
    CHECK_EQ(result, 0);
}

static void apply_seccomp(void) { install(0, SECCOMP_RET_ERRNO | EDOM); }
static bool has_seccomp(void) { return syscall(SYS_getppid) == -1 && errno == EDOM; }
TEST_INHERITANCE(seccomp)

static void apply_seccomp_by_prctl(void) {
    apply_no_new_privs();
    require(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, getppid_filter(SECCOMP_RET_ERRNO | EDOM)) == 0, "seccomp filters");
}

static bool has_seccomp_by_prctl(void) { return has_seccomp(); }
TEST_INHERITANCE(seccomp_by_prctl)

TEST_ON_EACH_THREAD(a_synchronised_filter_reaches_earlier_threads) {
    setting_holds = has_seccomp;
    Crowd *earlier = gather(100, expect_no_setting);
    install(SECCOMP_FILTER_FLAG_TSYNC, SECCOMP_RET_ERRNO | EDOM);
    earlier->check = expect_setting;
    dismiss(earlier);
    check_inherited(20);
}

static void emulate(int number, siginfo_t *info, void *context) {
    CHECK(number == SIGSYS && info->si_syscall == SYS_getppid);
    ((ucontext_t *)context)->uc_mcontext.gregs[REG_RAX] = -EDOM;
}

TEST_ON_EACH_THREAD(a_trap_handler_supplies_the_result) {
    setting_holds = has_seccomp;
    MUST(sigaction(SIGSYS, &(struct sigaction){.sa_sigaction = emulate, .sa_flags = SA_SIGINFO}, NULL));
    install(0, SECCOMP_RET_TRAP);
    check_inherited(20);
}

// Older headers lack Landlock.
enum { CREATE_RULESET = 444, RESTRICT_SELF = 446, ACCESS_WRITE_FILE = 1 << 1 };

static void apply_landlock(void) {
    int ruleset = syscall(CREATE_RULESET, &(uint64_t){ACCESS_WRITE_FILE}, sizeof(uint64_t), 0);
    require(ruleset >= 0, "Landlock");
    apply_no_new_privs();
    MUST(syscall(RESTRICT_SELF, ruleset, 0));
}

static bool has_landlock(void) {
    // A probe that waited for the disk would need a kernel thread for each caller.
    int fd = open("/dev/null", O_WRONLY);
    if (fd < 0) return errno == EACCES;
    MUST(close(fd));
    return false;
}
TEST_INHERITANCE(landlock)
