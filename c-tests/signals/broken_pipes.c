// SIGPIPE goes to the thread that wrote.
#include "handlers.h"

static int broken(Pair pair) {
    MUST(close(pair.in));
    return pair.out;
}

TEST_ON_EACH_THREAD(the_writer_catches_it_before_write_returns) {
    handle(SIGPIPE, 0, record);
    CHECK_ERRNO(write(broken(pipe_pair()), "x", 1), EPIPE);
    CHECK_EQ(caught_here, 1);
    int socket = broken(unix_pair(SOCK_STREAM));
    CHECK_ERRNO(send(socket, "x", 1, MSG_DONTWAIT), EPIPE);
    CHECK_ERRNO(write(socket, "x", 1), EPIPE);
    CHECK_EQ(caught_here, 3);
    CHECK_ERRNO(send(socket, "x", 1, MSG_NOSIGNAL), EPIPE);
    CHECK_ERRNO(write(broken(fifo_pair()), "x", 1), EPIPE);
    CHECK(caught_here == 4 && caught_anywhere == 4);
}

static void expect_not_pending(void) { CHECK(!is_pending(SIGPIPE)); }

TEST_ON_EACH_THREAD(blocked_it_is_pending_on_the_writer_alone) {
    block(SIGPIPE);
    CHECK_ERRNO(write(broken(pipe_pair()), "x", 1), EPIPE);
    dismiss(gather(8, expect_not_pending));
    CHECK_EQ(sigtimedwait(ONLY(SIGPIPE), NULL, &(struct timespec){0}), SIGPIPE);
    expect_not_pending();
}

TEST_ON_EACH_THREAD(ignored_it_leaves_nothing_behind) {
    signal(SIGPIPE, SIG_IGN);
    CHECK_ERRNO(write(broken(pipe_pair()), "x", 1), EPIPE);
    signal(SIGPIPE, SIG_DFL);
    block(SIGPIPE);
    expect_not_pending();
}

static void *write_much(void *fd) {
    static char data[1 << 20];
    ssize_t written = write(AS_INT(fd), data, sizeof data);
    CHECK(written > 0 && written < (ssize_t)sizeof data);
    return AS_POINTER(caught_here);
}

TEST(a_pipe_that_breaks_during_a_write_gives_a_count_and_the_signal) {
    handle(SIGPIPE, 0, record);
    Pair pair = pipe_pair();
    pthread_t writer = spawn(write_much, AS_POINTER(pair.out));
    wait_until_blocked();
    broken(pair);
    CHECK_EQ(join(writer), 1);
}

static void *write_to_broken_pipe(void *unused) {
    expect_fiber(unused);
    return AS_POINTER(write(broken(pipe_pair()), "x", 1));
}

static void write_on_a_thread(void) { join(spawn(write_to_broken_pipe, NULL)); }

TEST(by_default_it_is_fatal) { CHECK_EQ(wait_for(fork_child(write_on_a_thread)), -SIGPIPE); }
