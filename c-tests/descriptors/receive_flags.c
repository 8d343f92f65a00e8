// Flags and options that change when a receive returns.
#include "blocked.h"
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

static char buffer[64];

static Pair prompt_tcp_pair(void) {
    Pair pair = tcp_pair();
    set_option(pair.out, IPPROTO_TCP, TCP_NODELAY, 1);
    return pair;
}

static void put(int fd, const char *text) { CHECK_EQ(write(fd, text, strlen(text)), strlen(text)); }

static void expect_wait_for_six_bytes(Blocked *reader, int out) {
    put(out, "ab");
    check_still_blocked(reader);
    put(out, "cdef");
    CHECK_EQ(finish(reader), 6);
    CHECK_STR(buffer, "abcdef");
    memset(buffer, 0, sizeof buffer);
}

TEST(waitall_fills_the_buffer) {
    Pair pairs[] = {prompt_tcp_pair(), unix_pair(SOCK_STREAM)};
    struct iovec parts[] = {{buffer, 1}, {buffer + 1, 3}, {buffer + 4, 2}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = 3};
    for (int i = 0; i < COUNT(pairs); i++) {
        expect_wait_for_six_bytes(BLOCK(recv, pairs[i].in, buffer, 6, MSG_WAITALL), pairs[i].out);
        expect_wait_for_six_bytes(BLOCK(recvmsg, pairs[i].in, &message, MSG_WAITALL), pairs[i].out);
    }
}

TEST(waitall_stops_at_a_hang_up_a_datagram_or_dontwait) {
    Pair stream = unix_pair(SOCK_STREAM), datagrams = udp_pair();
    put(stream.out, "ab");
    CHECK_EQ(recv(stream.in, buffer, 6, MSG_WAITALL | MSG_DONTWAIT), 2);
    put(stream.out, "abc");
    Blocked *reader = BLOCK(recv, stream.in, buffer, 6, MSG_WAITALL);
    MUST(close(stream.out));
    CHECK_EQ(finish(reader), 3);
    put(datagrams.out, "ab");
    CHECK_EQ(recv(datagrams.in, buffer, 6, MSG_WAITALL), 2);
}

TEST(waitall_leaves_a_reset_for_the_next_call) {
    Pair pair = prompt_tcp_pair();
    Blocked *reader = BLOCK(recv, pair.in, buffer, 6, MSG_WAITALL);
    put(pair.out, "ab");
    check_still_blocked(reader);
    MUST(setsockopt(pair.out, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger)));
    MUST(close(pair.out));
    CHECK_EQ(finish(reader), 2);
    CHECK_ERRNO(read(pair.in, buffer, 1), ECONNRESET);
}

TEST(peek_waits_and_leaves_the_data) {
    Pair pair = prompt_tcp_pair();
    Blocked *reader = BLOCK(recv, pair.in, buffer, sizeof buffer, MSG_PEEK);
    put(pair.out, "ab");
    CHECK_EQ(finish(reader), 2);
    CHECK_EQ(read(pair.in, buffer, sizeof buffer), 2);
    expect_wait_for_six_bytes(BLOCK(recv, pair.in, buffer, 6, MSG_PEEK | MSG_WAITALL), pair.out);
    CHECK_EQ(read(pair.in, buffer, sizeof buffer), 6);
}

TEST(the_low_water_mark_holds_back_reads_and_polls) {
    Pair pair = prompt_tcp_pair();
    set_option(pair.in, SOL_SOCKET, SO_RCVLOWAT, 5);
    expect_wait_for_six_bytes(BLOCK(read, pair.in, buffer, sizeof buffer), pair.out);
    put(pair.out, "ab");
    struct pollfd wanted = {pair.in, POLLIN, 0};
    Blocked *poller = BLOCK(poll, &wanted, 1, -1);
    put(pair.out, "cdef");
    CHECK_EQ(finish(poller), 1);
}

TEST(a_read_that_finds_too_little_waits_for_the_low_water_mark) {
    Pair pair = unix_pair(SOCK_STREAM);
    set_option(pair.in, SOL_SOCKET, SO_RCVLOWAT, 5);
    put(pair.out, "ab");
    Blocked *reader = BLOCK(read, pair.in, buffer, sizeof buffer);
    put(pair.out, "cdef");
    CHECK_EQ(finish(reader), 6);
}

TEST(urgent_data) {
    Pair pair = prompt_tcp_pair();
    CHECK_ERRNO(recv(pair.in, buffer, 1, MSG_OOB), EINVAL);
    struct pollfd wanted = {pair.in, POLLPRI, 0};
    Blocked *poller = BLOCK(poll, &wanted, 1, -1);
    put(pair.out, "ab");
    check_still_blocked(poller);
    CHECK_EQ(send(pair.out, "!", 1, MSG_OOB), 1);
    put(pair.out, "cde");
    CHECK_EQ(finish(poller), 1);
    CHECK_EQ(wanted.revents, POLLPRI);
    CHECK_EQ(recv(pair.in, buffer, 1, MSG_OOB), 1);
    CHECK_EQ(buffer[0], '!');
    // The read stops at the mark: short, although the socket is not drained.
    CHECK_EQ(read(pair.in, buffer, sizeof buffer), 2);
    CHECK_EQ(sockatmark(pair.in), 1);
    CHECK_EQ(read(pair.in, buffer, sizeof buffer), 3);
}

TEST(the_error_queue_never_blocks) { CHECK_ERRNO(recv(udp_pair().in, buffer, 1, MSG_ERRQUEUE), EAGAIN); }

TEST(empty_transfers) {
    Pair stream = tcp_pair(), pipe = pipe_pair(), datagrams = udp_pair();
    CHECK_EQ(read(stream.in, buffer, 0), 0);
    CHECK_EQ(read(pipe.in, buffer, 0), 0);
    CHECK_EQ(read(datagrams.in, buffer, 0), 0);
    fill(pipe.out);
    CHECK_EQ(write(pipe.out, buffer, 0), 0);
    Blocked *reader = BLOCK(recv, datagrams.in, buffer, sizeof buffer, 0);
    CHECK_EQ(send(datagrams.out, buffer, 0, 0), 0);
    CHECK_EQ(finish(reader), 0);
}
