// close, dup2 and shutdown under blocked calls, and the reuse of descriptor numbers.
#include "blocked.h"
#include "filters.h"

static char buffer[1 << 20];

static void check_parks_and_wakes(int in, int out) {
    Blocked *reader = BLOCK(read, in, buffer, 1);
    put_byte(out, 1);
    CHECK_EQ(finish(reader), 1);
}

TEST(a_blocked_read_outlives_close) {
    signal(SIGPIPE, SIG_IGN);
    Pair pairs[] = {unix_pair(SOCK_STREAM), pipe_pair(), fifo_pair(), tcp_pair(), udp_pair()};
    for (int i = 0; i < COUNT(pairs); i++) {
        Blocked *reader = BLOCK(read, pairs[i].in, buffer, 1);
        MUST(close(pairs[i].in));
        CHECK_ERRNO(fcntl(pairs[i].in, F_GETFD), EBADF);
        check_still_blocked(reader);
        put_byte(pairs[i].out, 1);
        CHECK_EQ(finish(reader), 1);
        // The end of the read was the real close.
        if (i < 3) CHECK_ERRNO(write(pairs[i].out, "x", 1), EPIPE);
    }
}

TEST(a_blocked_write_outlives_close) {
    Pair pair = unix_pair(SOCK_STREAM);
    Blocked *writer = BLOCK(write, pair.out, buffer, sizeof buffer);
    MUST(close(pair.out));
    drain(pair.in, sizeof buffer);
    CHECK_EQ(finish(writer), sizeof buffer);
    CHECK_EQ(read(pair.in, buffer, 1), 0);
}

TEST(a_blocked_accept_outlives_close) {
    int server = listener(AF_INET, 1), copy = MUST(dup(server));
    Blocked *acceptor = BLOCK(accept, server, NULL, NULL);
    MUST(close(server));
    check_still_blocked(acceptor);
    client_of(copy);
    MUST(finish(acceptor));
}

TEST(a_blocked_read_keeps_its_file_through_dup2) {
    Pair old = tcp_pair(), new = pipe_pair();
    Blocked *reader = BLOCK(read, old.in, buffer + 1, 1);
    MUST(dup2(new.in, old.in));
    check_parks_and_wakes(old.in, new.out);
    check_still_blocked(reader);
    put_byte(old.out, 'o');
    CHECK_EQ(finish(reader), 1);
    CHECK_EQ(buffer[1], 'o');
}

TEST(a_dup2_that_changes_nothing_disturbs_nothing) {
    Pair pair = tcp_pair();
    Blocked *reader = BLOCK(read, pair.in, buffer, 1);
    CHECK_EQ(dup2(pair.in, pair.in), pair.in);
    CHECK_ERRNO(dup2(999, pair.in), EBADF);
    CHECK_ERRNO(dup3(pair.in, pair.in, 0), EINVAL);
    put_byte(pair.out, 1);
    CHECK_EQ(finish(reader), 1);
    check_parks_and_wakes(pair.in, pair.out);
}

// The kernel keeps waiting on the old file, and looks the number up again when woken.
TEST(a_poll_notices_close_only_when_woken) {
    Pair pair = unix_pair(SOCK_STREAM);
    struct pollfd wanted = {pair.in, POLLIN, 0};
    Blocked *poller = BLOCK(poll, &wanted, 1, -1);
    MUST(dup2(pair.in, 100));
    MUST(dup2(pair.out, pair.in));
    check_still_blocked(poller);
    Pair high = {MUST(dup2(100, 101)), pair.out};
    struct pollfd closed = {high.in, POLLIN, 0};
    Blocked *second = BLOCK(poll, &closed, 1, -1);
    MUST(close(high.in));
    check_still_blocked(second);
    put_byte(pair.out, 1);
    CHECK_EQ(finish(second), 1);
    CHECK_EQ(closed.revents, POLLNVAL);
    check_still_blocked(poller); // Its number now names a socket with nothing to read.
}

TEST(shutdown_wakes_every_waiter) {
    Pair pairs[] = {tcp_pair(), unix_pair(SOCK_STREAM)};
    for (int i = 0; i < COUNT(pairs); i++) {
        int fd = pairs[i].in;
        struct pollfd wanted = {fd, POLLIN, 0};
        Blocked *reader = BLOCK(read, fd, buffer, 1), *poller = BLOCK(poll, &wanted, 1, -1);
        MUST(shutdown(fd, SHUT_RDWR));
        CHECK_EQ(finish(reader), 0);
        CHECK_EQ(finish(poller), 1);
        CHECK_EQ(wanted.revents, POLLIN | POLLHUP);
    }
    Pair full = unix_pair(SOCK_STREAM);
    fill(full.out);
    Blocked *writer = BLOCK(send, full.out, buffer, 1, MSG_NOSIGNAL);
    MUST(shutdown(full.out, SHUT_WR));
    CHECK_EQ(finish(writer), -EPIPE);
}

// Here a non-blocking receive gives EAGAIN where a blocking one gives 0.
TEST(shutdown_wakes_a_datagram_reader) {
    Pair pairs[] = {udp_pair(), unix_pair(SOCK_DGRAM)};
    for (int i = 0; i < COUNT(pairs); i++) {
        Blocked *reader = BLOCK(read, pairs[i].in, buffer, 1);
        MUST(shutdown(pairs[i].in, SHUT_RD));
        CHECK_EQ(finish(reader), 0);
    }
}

TEST(a_reused_number_inherits_nothing) {
    Pair old = tcp_pair();
    check_parks_and_wakes(old.in, old.out);
    set_timeout(old.in, SO_RCVTIMEO, 1);
    set_nonblocking(old.in, true);
    int survivor = MUST(dup(old.in));
    Pair new = pipe_pair();
    fclose(fdopen(old.in, "r"));
    CHECK_EQ(fcntl(new.in, F_DUPFD, old.in), old.in);
    Blocked *reader = BLOCK(read, old.in, buffer, 1);
    MUST(close(old.out)); // An event for the old file, which its duplicate keeps open.
    check_still_blocked(reader);
    put_byte(new.out, 1);
    CHECK_EQ(finish(reader), 1);
    CHECK_EQ(poll(&(struct pollfd){survivor, POLLIN, 0}, 1, -1), 1);
}

// An accept that loses its connection to another process blocks in the kernel. A supervisor that never
// answers holds one there every time.
TEST_ON_MAIN(close_does_not_wait_for_a_call_on_the_numbers_earlier_file) {
    enum { NEW_LISTENER = 8, ASK_SUPERVISOR = 0x7fc00000 };
    int server = listener(AF_INET, 1), supervisor = filter_call(SYS_accept, server, ASK_SUPERVISOR, NEW_LISTENER);
    Blocked *acceptor = BLOCK(accept, server, NULL, NULL);
    client_of(server);
    CHECK_EQ(poll(&(struct pollfd){supervisor, POLLIN, 0}, 1, -1), 1);
    MUST(close(server));
    Pair next = unix_pair(SOCK_STREAM);
    CHECK_EQ(next.in, server);
    check_parks_and_wakes(next.in, next.out);
    close_pair(next);
    MUST(close(supervisor));
    CHECK_EQ(finish(acceptor), -ENOSYS);
}

static void *put_and_close(void *fd) {
    put_byte(AS_INT(fd), AS_INT(fd) % 128);
    return AS_POINTER(MUST(close(AS_INT(fd))));
}

static void *open_use_close(void *unused) {
    for (int round = 0; round < 200; round++) {
        Pair pair = round % 2 ? pipe_pair() : unix_pair(SOCK_STREAM);
        pthread_t writer = spawn(put_and_close, AS_POINTER(pair.out));
        CHECK_EQ(get_byte(pair.in), pair.out % 128);
        CHECK_EQ(read(pair.in, buffer, 1), 0);
        MUST(close(pair.in));
        join(writer);
    }
    return unused;
}

TEST(threads_race_to_reuse_numbers) { join_all(spawn_all(8, open_use_close), 8); }

TEST(a_blocked_unix_writer_gets_the_reset_and_the_next_gets_epipe) {
    Pair full = unix_pair(SOCK_STREAM);
    fill(full.out);
    Blocked *writer = BLOCK(send, full.out, buffer, 1, MSG_NOSIGNAL);
    MUST(close(full.in));
    CHECK_EQ(finish(writer), -ECONNRESET);
    CHECK_ERRNO(send(full.out, buffer, 1, MSG_NOSIGNAL), EPIPE);
}
