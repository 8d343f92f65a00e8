// Some files report an event to the first poll only, which must be the program's. /proc/self/mountinfo is one.
#include "../identity/callers.h"
#include "blocked.h"
#include <sys/epoll.h>
#include <sys/mount.h>

static int mounts;

// In a namespace of its own, so that no mount is seen outside and none comes from there.
static void open_mounts(void) {
    if ((unshare(CLONE_NEWNS) != 0 && unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0) ||
        mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0)
        skip("a mount namespace");
    mounts = MUST(open("/proc/self/mountinfo", O_RDONLY));
}

#define TEST_WITH_MOUNTS(name)                                                                     \
    static void body_##name(void);                                                                 \
    static void *run_##name(void *unused) { return expect_fiber(NULL), body_##name(), unused; }    \
    TEST_ON_MAIN(name) { open_mounts(), join(spawn(run_##name, NULL)); }                           \
    static void body_##name(void)

static void check_woken_by_mount(Blocked *waiter) {
    MUST(mount("none", "/tmp", "tmpfs", 0, NULL));
    CHECK_EQ(finish(waiter), 1);
}

static int add(int set, int fd, int events) {
    MUST(epoll_ctl(set, EPOLL_CTL_ADD, fd, &(struct epoll_event){events, {.fd = fd}}));
    return set;
}

static int empty_set(void) { return MUST(epoll_create1(0)); }
static int add_mounts(int set) { return add(set, mounts, EPOLLPRI); }

static struct epoll_event event;
static Blocked *wait_on(int set) { return BLOCK(epoll_wait, set, &event, 1, -1); }

static void check_set_reports(int set, int fd) {
    for (int round = 0; round < 3; round++) {
        check_woken_by_mount(wait_on(set));
        CHECK_EQ(event.data.fd, fd);
    }
}

TEST_WITH_MOUNTS(by_poll) {
    for (int round = 0; round < 3; round++) {
        struct pollfd polled = {mounts, POLLPRI, 0};
        check_woken_by_mount(BLOCK(poll, &polled, 1, -1));
        CHECK_EQ(polled.revents, POLLPRI | POLLERR);
    }
}

TEST_WITH_MOUNTS(by_select) {
    fd_set exceptional;
    FD_ZERO(&exceptional);
    FD_SET(mounts, &exceptional);
    for (int round = 0; round < 3; round++) check_woken_by_mount(BLOCK(select, mounts + 1, NULL, NULL, &exceptional, NULL));
}

TEST_WITH_MOUNTS(by_a_poll_after_one_that_timed_out) {
    struct pollfd polled = {mounts, POLLPRI, 0};
    CHECK_EQ(poll(&polled, 1, 1), 0);
    MUST(mount("none", "/tmp", "tmpfs", 0, NULL));
    wait_until_blocked();
    CHECK_EQ(poll(&polled, 1, 0), 1);
}

TEST_WITH_MOUNTS(by_epoll) { check_set_reports(add_mounts(empty_set()), mounts); }

TEST_ON_MAIN(by_a_set_from_before_the_first_thread) {
    open_mounts();
    check_set_reports(add_mounts(empty_set()), mounts);
    start_runtime();
}

TEST_WITH_MOUNTS(by_a_duplicate_of_the_set) { check_set_reports(MUST(dup(add_mounts(empty_set()))), mounts); }

TEST_WITH_MOUNTS(by_a_poll_of_the_set) {
    check_woken_by_mount(BLOCK(poll, (&(struct pollfd){add_mounts(empty_set()), POLLIN, 0}), 1, -1));
}

TEST_WITH_MOUNTS(by_an_outer_set) {
    int inner = add_mounts(empty_set());
    check_set_reports(add(empty_set(), inner, EPOLLIN), inner);
}

static void check_added_during_wait(int waited_on, int added_to) {
    Blocked *waiter = wait_on(waited_on);
    add_mounts(added_to);
    check_still_blocked(waiter);
    check_woken_by_mount(waiter);
}

TEST_WITH_MOUNTS(added_while_a_thread_waits) {
    int set = empty_set();
    check_added_during_wait(set, set);
}

TEST_WITH_MOUNTS(added_through_a_duplicate_while_a_thread_waits) {
    int set = empty_set();
    check_added_during_wait(set, MUST(dup(set)));
}

TEST_WITH_MOUNTS(added_to_an_inner_set_while_a_thread_waits) {
    int inner = empty_set();
    check_added_during_wait(add(empty_set(), inner, EPOLLIN), inner);
}
