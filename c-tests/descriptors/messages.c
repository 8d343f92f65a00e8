// Batches of messages, ancillary data, and datagram errors.
#include "blocked.h"
#include <sys/un.h>

enum { BATCH = 3, BIG = 2 << 20 };
static char bytes[BATCH], big[BIG], received[BIG];
static struct iovec parts[BATCH];
static struct mmsghdr batch[BATCH];

static struct mmsghdr *batch_of(char *data, size_t each) {
    for (int i = 0; i < BATCH; i++) {
        parts[i] = (struct iovec){data + i * each, each};
        batch[i] = (struct mmsghdr){{.msg_iov = &parts[i], .msg_iovlen = 1}, 0};
    }
    return batch;
}

TEST(recvmmsg_waits_for_the_whole_batch) {
    Pair pair = udp_pair();
    Blocked *reader = BLOCK(recvmmsg, pair.in, batch_of(bytes, 1), BATCH, 0, NULL);
    for (int i = 0; i < BATCH; i++) {
        check_still_blocked(reader);
        put_byte(pair.out, 'a' + i);
    }
    CHECK_EQ(finish(reader), BATCH);
    for (int i = 0; i < BATCH; i++) CHECK(batch[i].msg_len == 1 && bytes[i] == 'a' + i);
}

TEST(recvmmsg_stops_early_when_asked) {
    Pair pair = udp_pair();
    Blocked *reader = BLOCK(recvmmsg, pair.in, batch_of(bytes, 1), BATCH, MSG_WAITFORONE, NULL);
    put_byte(pair.out, 1);
    CHECK_EQ(finish(reader), 1);
    // The kernel looks at this timeout only after each message.
    reader = BLOCK(recvmmsg, pair.in, batch, BATCH, 0, (&(struct timespec){0, 1}));
    put_byte(pair.out, 1);
    CHECK_EQ(finish(reader), 1);
    set_timeout(pair.in, SO_RCVTIMEO, 20);
    put_byte(pair.out, 1);
    CHECK_EQ(recvmmsg(pair.in, batch, BATCH, 0, NULL), 1);
}

TEST(sendmmsg_sends_each_message_whole) {
    Pair pair = unix_pair(SOCK_STREAM);
    for (int i = 0; i < BIG; i++) big[i] = i % 251;
    Blocked *writer = BLOCK(sendmmsg, pair.out, batch_of(big, BIG / 4), BATCH, 0);
    CHECK_EQ(recv(pair.in, received, BATCH * BIG / 4, MSG_WAITALL), BATCH * BIG / 4);
    CHECK_EQ(finish(writer), BATCH);
    CHECK(memcmp(big, received, BATCH * BIG / 4) == 0);
    for (int i = 0; i < BATCH; i++) CHECK_EQ(batch[i].msg_len, BIG / 4);
}

typedef struct { struct msghdr header; struct iovec part; struct cmsghdr control; int fds[4]; } Message;

static struct msghdr *with_descriptor(Message *message, char *data, size_t length, int fd) {
    *message = (Message){{.msg_iov = &message->part, .msg_iovlen = 1, .msg_control = &message->control,
                          .msg_controllen = CMSG_SPACE(sizeof fd)},
                         {data, length},
                         {.cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS},
                         {fd}};
    return &message->header;
}

TEST(a_big_send_passes_its_descriptor_once) {
    Pair pair = unix_pair(SOCK_STREAM);
    Message out, in;
    Blocked *writer = BLOCK(sendmsg, pair.out, with_descriptor(&out, big, BIG, temporary_file()), 0);
    int passed = 0;
    for (long total = 0; total < BIG; passed += in.header.msg_controllen > 0)
        total += MUST(recvmsg(pair.in, with_descriptor(&in, received, BIG, -1), 0));
    CHECK_EQ(finish(writer), BIG);
    CHECK_EQ(passed, 1);
}

TEST(a_passed_descriptor_shares_its_flags_and_timeouts) {
    Pair carrier = unix_pair(SOCK_STREAM), passed = tcp_pair();
    Message out, in;
    set_timeout(passed.in, SO_RCVTIMEO, 5);
    CHECK_ERRNO(read(passed.in, bytes, 1), EAGAIN);
    Blocked *reader = BLOCK(recvmsg, carrier.in, with_descriptor(&in, received, 1, -1), MSG_CMSG_CLOEXEC);
    CHECK_EQ(sendmsg(carrier.out, with_descriptor(&out, big, 1, passed.in), 0), 1);
    CHECK_EQ(finish(reader), 1);
    int copy = in.fds[0];
    CHECK_EQ(fcntl(copy, F_GETFD), FD_CLOEXEC);
    CHECK_ERRNO(read(copy, bytes, 1), EAGAIN);
    set_timeout(copy, SO_RCVTIMEO, 0);
    reader = BLOCK(read, passed.in, bytes, 1);
    sleep_ms(20);
    put_byte(passed.out, 1);
    CHECK_EQ(finish(reader), 1);
    set_nonblocking(copy, true);
    CHECK_ERRNO(read(passed.in, bytes, 1), EAGAIN);
}

TEST(a_datagram_reports_its_sender_and_its_truncation) {
    Pair pair = udp_pair();
    struct sockaddr_storage from, sender;
    socklen_t from_length = sizeof from, sender_length = sizeof sender;
    Blocked *reader = BLOCK(recvfrom, pair.in, bytes, 1, MSG_TRUNC, &from, &from_length);
    CHECK_EQ(send(pair.out, big, 100, 0), 100);
    CHECK_EQ(finish(reader), 100);
    MUST(getsockname(pair.out, (struct sockaddr *)&sender, &sender_length));
    CHECK(from_length == sender_length && memcmp(&from, &sender, from_length) == 0);
}

TEST(a_refused_datagram_wakes_the_reader) {
    Pair pair = udp_pair();
    MUST(connect_to(pair.out, pair.out)); // Keeps its port, but now refuses other senders.
    Blocked *reader = BLOCK(read, pair.in, bytes, 1);
    put_byte(pair.in, 1);
    CHECK_EQ(finish(reader), -ECONNREFUSED);
}

// The sender polls as writable throughout: it is the receiver's queue that is full.
TEST(an_unconnected_unix_sender_waits_for_the_receiver) {
    int receiver = bound_socket(AF_UNIX, SOCK_DGRAM), sender = -1, queued = 0;
    struct sockaddr_un address;
    socklen_t length = sizeof address;
    MUST(getsockname(receiver, (struct sockaddr *)&address, &length));
    for (;; queued++) { // A new sender each time, or its own buffer might fill first.
        sender = MUST(socket(AF_UNIX, SOCK_DGRAM, 0));
        if (sendto(sender, "x", 1, MSG_DONTWAIT, (struct sockaddr *)&address, length) < 0) break;
        MUST(close(sender));
    }
    Blocked *writer = BLOCK(sendto, sender, "y", 1, 0, &address, length);
    drain(receiver, queued);
    CHECK_EQ(finish(writer), 1);
    CHECK_EQ(get_byte(receiver), 'y');
}
