// A thread that a seccomp filter kills can be joined, and the process goes on without it.
#include "../identity/callers.h"
#include "filters.h"

static void kill_callers_of(int call, int first_argument, int flags) {
    CHECK_EQ(filter_call(call, first_argument, SECCOMP_RET_KILL_THREAD, flags), 0);
}

static void *make_call(void *call) {
    expect_fiber(NULL);
    syscall(AS_INT(call), -1);
    FAIL("the thread survived");
}

static void sleep_briefly(void) { sleep_ms(1); }

// setuid waits for every thread that it believes to be alive.
static void check_process_goes_on(Crowd *bystanders) {
    MUST(setuid(getuid()));
    dismiss(bystanders);
    check_runtime_works();
}

// More die than there are workers, so each worker must be replaced.
static void check_callers_are_joined(int call) {
    Crowd *bystanders = gather(20, sleep_briefly);
    for (int i = 0; i < 12; i++) join(spawn(make_call, AS_POINTER(call)));
    check_process_goes_on(bystanders);
}

TEST_ON_MAIN(in_a_quick_call) { kill_callers_of(SYS_getppid, ANY_ARGUMENT, 0), check_callers_are_joined(SYS_getppid); }
TEST_ON_MAIN(in_a_slow_call) { kill_callers_of(SYS_fsync, ANY_ARGUMENT, 0), check_callers_are_joined(SYS_fsync); }

TEST_ON_EACH_THREAD(under_a_synchronised_filter) {
    kill_callers_of(SYS_getppid, ANY_ARGUMENT, SECCOMP_FILTER_FLAG_TSYNC);
    check_callers_are_joined(SYS_getppid);
}

static void *bind_and_make_call(void *call) { return bind_to_kernel_thread(), make_call(call); }

TEST_ON_MAIN(with_a_kernel_thread_of_its_own) {
    kill_callers_of(SYS_getppid, ANY_ARGUMENT, 0);
    Crowd *bystanders = gather(20, sleep_briefly);
    join(spawn(bind_and_make_call, AS_POINTER(SYS_getppid)));
    check_process_goes_on(bystanders);
}

static void *filter_and_make_call(void *call) { return kill_callers_of(AS_INT(call), ANY_ARGUMENT, 0), make_call(call); }

TEST_ON_EACH_THREAD(by_its_own_filter) {
    Crowd *bystanders = gather(20, sleep_briefly);
    join(spawn(filter_and_make_call, AS_POINTER(SYS_getppid)));
    check_process_goes_on(bystanders);
}

// Not a call that eastio makes for itself, since a filter on one of those ends the use of fibers.
__attribute__((noreturn)) static void *read_for_ever(void *fd) {
    expect_fiber(NULL);
    struct mmsghdr message = {.msg_hdr = {.msg_iov = &(struct iovec){&(char){0}, 1}, .msg_iovlen = 1}};
    for (;;) CHECK_EQ(recvmmsg(AS_INT(fd), &message, 1, 0, NULL), 1);
}

// A kernel thread is past the filter and dies at its next read. A fiber dies when it tries this one again.
TEST(blocked_in_a_read) {
    Crowd *bystanders = gather(20, sleep_briefly);
    Pair pair = unix_pair(SOCK_STREAM);
    int doomed = MUST(dup2(pair.in, 100));
    pthread_t reader = spawn(read_for_ever, AS_POINTER(doomed));
    wait_until_blocked();
    kill_callers_of(SYS_recvmmsg, doomed, SECCOMP_FILTER_FLAG_TSYNC);
    put_byte(pair.out, 'x');
    join(reader);
    MUST(close(doomed));
    put_byte(pair.out, 'x');
    CHECK_EQ(join(spawn(receive_byte, AS_POINTER(pair.in))), 'x');
    check_process_goes_on(bystanders);
}
