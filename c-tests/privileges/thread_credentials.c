// Credentials that one thread can change alone.
#include "inheritance.h"
#include <linux/capability.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/stat.h>

static void apply_raw_setuid(void) { require(geteuid() == 0 && syscall(SYS_setuid, 4242) == 0, "root"); }
static bool has_raw_setuid(void) { return geteuid() == 4242; }
TEST_INHERITANCE(raw_setuid)

static void apply_raw_setgroups(void) { require(syscall(SYS_setgroups, 1, &(gid_t){4242}) == 0, "root"); }

static bool has_raw_setgroups(void) {
    gid_t group;
    return getgroups(1, &group) == 1 && group == 4242;
}
TEST_INHERITANCE(raw_setgroups)

static void apply_setfsuid(void) { setfsuid(4242), require(setfsuid(-1) == 4242, "root"); }

static bool has_setfsuid(void) {
    Pair pair = pipe_pair();
    struct stat status;
    MUST(fstat(pair.in, &status));
    close_pair(pair);
    return status.st_uid == 4242;
}
TEST_INHERITANCE(setfsuid)

typedef struct __user_cap_data_struct Capabilities[2];
#define OWN_CAPABILITIES (&(struct __user_cap_header_struct){_LINUX_CAPABILITY_VERSION_3, 0})

static void apply_capset(void) { MUST(syscall(SYS_capset, OWN_CAPABILITIES, (Capabilities){{0}})); }

static bool has_capset(void) {
    Capabilities held;
    MUST(syscall(SYS_capget, OWN_CAPABILITIES, held));
    return held[0].permitted == 0;
}
TEST_INHERITANCE(capset)

static void apply_bounding_set(void) { require(prctl(PR_CAPBSET_DROP, CAP_CHOWN) == 0, "root"); }
static bool has_bounding_set(void) { return prctl(PR_CAPBSET_READ, CAP_CHOWN) == 0; }
TEST_INHERITANCE(bounding_set)

static void apply_keepcaps(void) { MUST(prctl(PR_SET_KEEPCAPS, 1)); }
static bool has_keepcaps(void) { return prctl(PR_GET_KEEPCAPS) == 1; }
TEST_INHERITANCE(keepcaps)

static void expect_unprivileged_user(void) { CHECK_EQ(geteuid(), 1000); }

// How a server keeps one capability across its drop: the setting must outlive the setuid.
TEST_ON_EACH_THREAD(keepcaps_keeps_the_callers_capabilities_alone_through_setuid) {
    require(geteuid() == 0 && !has_capset(), "root");
    setting_holds = has_capset;
    Crowd *earlier = gather(20, NULL);
    apply_keepcaps();
    require(setuid(1000) == 0, "a root that may change ids");
    dismiss(gather(20, expect_no_setting));
    dismiss(gather(20, expect_unprivileged_user));
    earlier->check = expect_setting;
    dismiss(earlier);
}
