// Every reading and writing call parks on every kind of descriptor that it accepts.
#include "blocked.h"
#include <sys/uio.h>

enum { READ, READV, PREADV2, READ_CHK, PLAIN_READS, RECV = PLAIN_READS, RECVFROM, RECVMSG, RECVMMSG, READS };
enum { WRITE, WRITEV, PWRITEV2, PLAIN_WRITES, SEND = PLAIN_WRITES, SENDTO, SENDMSG, SENDMMSG, WRITES };
enum { CROWD = 80 };
ssize_t __read_chk(int fd, void *buffer, size_t length, size_t room);

// Both give the byte that they moved.
static int read_by(int call, int fd) {
    char byte;
    struct iovec parts[] = {{NULL, 0}, {&byte, 1}};
    struct mmsghdr message = {{.msg_iov = parts, .msg_iovlen = 2}, 0};
    switch (call) {
    case READ: CHECK_EQ(read(fd, &byte, 1), 1); break;
    case READV: CHECK_EQ(readv(fd, parts, 2), 1); break;
    case PREADV2: CHECK_EQ(preadv2(fd, parts, 2, -1, 0), 1); break;
    case READ_CHK: CHECK_EQ(__read_chk(fd, &byte, 1, 1), 1); break;
    case RECV: CHECK_EQ(recv(fd, &byte, 1, 0), 1); break;
    case RECVFROM: CHECK_EQ(recvfrom(fd, &byte, 1, 0, &(struct sockaddr){0}, &(socklen_t){16}), 1); break;
    case RECVMSG: CHECK_EQ(recvmsg(fd, &message.msg_hdr, 0), 1); break;
    default: CHECK_EQ(recvmmsg(fd, &message, 1, 0, NULL), 1);
    }
    return byte;
}

static int write_by(int call, int fd, char byte) {
    struct iovec parts[] = {{NULL, 0}, {&byte, 1}};
    struct mmsghdr message = {{.msg_iov = parts, .msg_iovlen = 2}, 0};
    switch (call) {
    case WRITE: CHECK_EQ(write(fd, &byte, 1), 1); break;
    case WRITEV: CHECK_EQ(writev(fd, parts, 2), 1); break;
    case PWRITEV2: CHECK_EQ(pwritev2(fd, parts, 2, -1, 0), 1); break;
    case SEND: CHECK_EQ(send(fd, &byte, 1, MSG_NOSIGNAL), 1); break;
    case SENDTO: CHECK_EQ(sendto(fd, &byte, 1, 0, NULL, 0), 1); break;
    case SENDMSG: CHECK_EQ(sendmsg(fd, &message.msg_hdr, 0), 1); break;
    default: CHECK_EQ(sendmmsg(fd, &message, 1, 0), 1);
    }
    return byte;
}

static Pair pair;
static int current_call;

static void *read_in_crowd(void *unused __attribute__((unused))) { return AS_POINTER(read_by(current_call, pair.in)); }

static void *write_in_crowd(void *unused __attribute__((unused))) { return AS_POINTER(write_by(current_call, pair.out, 1)); }

static pthread_t *park_a_crowd(Routine routine) {
    pthread_t *threads = spawn_all(CROWD, routine);
    wait_until_blocked();
    check_few_kernel_threads();
    return threads;
}

static void check_reads(Pair tested, int calls) {
    pair = tested;
    for (current_call = 0; current_call < calls; current_call++) {
        Blocked *reader = BLOCK(read_by, current_call, pair.in);
        put_byte(pair.out, 'x');
        CHECK_EQ(finish(reader), 'x');
        pthread_t *threads = park_a_crowd(read_in_crowd);
        for (int i = 0; i < CROWD; i++) put_byte(pair.out, i);
        CHECK_EQ(join_all(threads, CROWD), CROWD * (CROWD - 1) / 2);
    }
}

static void check_writes(Pair tested, int calls) {
    pair = tested;
    for (current_call = 0; current_call < calls; current_call++) {
        size_t queued = fill(pair.out);
        pthread_t *threads = park_a_crowd(write_in_crowd);
        drain(pair.in, queued);
        for (int i = 0; i < CROWD; i++) CHECK_EQ(get_byte(pair.in), 1);
        join_all(threads, CROWD);
    }
}

TEST(reads_on_tcp) { check_reads(tcp_pair(), READS); }
TEST(reads_on_udp) { check_reads(udp_pair(), READS); }
TEST(reads_on_unix_streams) { check_reads(unix_pair(SOCK_STREAM), READS); }
TEST(reads_on_unix_datagrams) { check_reads(unix_pair(SOCK_DGRAM), READS); }
TEST(reads_on_unix_packets) { check_reads(unix_pair(SOCK_SEQPACKET), READS); }
TEST(reads_on_pipes) { check_reads(pipe_pair(), PLAIN_READS); }
TEST(writes_on_tcp) { check_writes(tcp_pair(), WRITES); }
TEST(writes_on_unix_streams) { check_writes(unix_pair(SOCK_STREAM), WRITES); }
TEST(writes_on_unix_datagrams) { check_writes(unix_pair(SOCK_DGRAM), WRITES); }
TEST(writes_on_unix_packets) { check_writes(unix_pair(SOCK_SEQPACKET), WRITES); }
TEST(writes_on_pipes) { check_writes(pipe_pair(), PLAIN_WRITES); }

// A FIFO may cost a kernel thread for the length of a transfer, so there is no crowd here.
TEST(reads_and_writes_on_fifos) {
    pair = fifo_pair();
    for (int call = 0; call < PLAIN_WRITES; call++) {
        Blocked *reader = BLOCK(read_by, call, pair.in);
        put_byte(pair.out, 'r');
        CHECK_EQ(finish(reader), 'r');
        size_t queued = fill(pair.out);
        Blocked *writer = BLOCK(write_by, call, pair.out, 'w');
        drain(pair.in, queued);
        CHECK_EQ(get_byte(pair.in), finish(writer));
    }
}
