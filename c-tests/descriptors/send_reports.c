// The kernel reports on each send as a whole, so one that blocks must not be made in parts.
#include "blocked.h"
#include <linux/errqueue.h>
#include <linux/net_tstamp.h>
#include <netinet/in.h>
#include <sys/resource.h>

static char data[1 << 20];

static Pair narrow_connection(void) {
    Pair pair = tcp_pair();
    set_option(pair.out, SOL_SOCKET, SO_SNDBUF, 64 << 10);
    set_option(pair.in, SOL_SOCKET, SO_RCVBUF, 64 << 10);
    return pair;
}

static void receive_whole(Pair pair, Blocked *sender) {
    drain(pair.in, sizeof data);
    CHECK_EQ(finish(sender), sizeof data);
}

static struct sock_extended_err next_report(int fd, int origin) {
    char control[256] __attribute__((aligned(8)));
    struct msghdr message = {.msg_control = control, .msg_controllen = sizeof control};
    CHECK_EQ(poll(&(struct pollfd){fd, 0, 0}, 1, -1), 1);
    MUST(recvmsg(fd, &message, MSG_ERRQUEUE));
    for (struct cmsghdr *header = CMSG_FIRSTHDR(&message); header; header = CMSG_NXTHDR(&message, header)) {
        struct sock_extended_err *report = (void *)CMSG_DATA(header);
        if (header->cmsg_level == SOL_IP && header->cmsg_type == IP_RECVERR && report->ee_origin == origin) return *report;
    }
    FAIL("the message holds no report of origin %d", origin);
}

// A program reuses its buffer at the report with its send's number, so a wrong number corrupts the stream.
TEST(a_zero_copy_send_takes_one_number) {
    struct rlimit locked;
    MUST(getrlimit(RLIMIT_MEMLOCK, &locked));
    if (geteuid() != 0 && locked.rlim_cur < 4 * sizeof data) skip("the right to lock 4 MiB");
    Pair pair = narrow_connection();
    if (setsockopt(pair.out, SOL_SOCKET, SO_ZEROCOPY, &(int){1}, sizeof(int)) != 0) skip("SO_ZEROCOPY");
    for (int number = 0; number < 2; number++) {
        receive_whole(pair, BLOCK(send, pair.out, data, sizeof data, MSG_ZEROCOPY));
        struct sock_extended_err range = next_report(pair.out, SO_EE_ORIGIN_ZEROCOPY);
        CHECK_EQ(range.ee_info, number);
        CHECK_EQ(range.ee_data, number);
    }
}

enum { REPORT_OFFSETS = SOF_TIMESTAMPING_SOFTWARE | SOF_TIMESTAMPING_OPT_ID | SOF_TIMESTAMPING_OPT_TSONLY };

static void check_only_the_last_byte_is_stamped(Pair pair, Blocked *sender) {
    receive_whole(pair, sender);
    CHECK_EQ(next_report(pair.out, SO_EE_ORIGIN_TIMESTAMPING).ee_data, sizeof data - 1);
}

TEST(a_write_gets_one_timestamp) {
    Pair pair = narrow_connection();
    set_option(pair.out, SOL_SOCKET, SO_TIMESTAMPING, REPORT_OFFSETS | SOF_TIMESTAMPING_TX_SCHED);
    check_only_the_last_byte_is_stamped(pair, BLOCK(write, pair.out, data, sizeof data));
}

TEST_ON_MAIN(timestamps_were_turned_on_before_the_first_thread) {
    Pair pair = narrow_connection();
    set_option(pair.out, SOL_SOCKET, SO_TIMESTAMPING, REPORT_OFFSETS | SOF_TIMESTAMPING_TX_SCHED);
    check_only_the_last_byte_is_stamped(pair, BLOCK(write, pair.out, data, sizeof data));
}

TEST(a_message_asks_for_its_own_timestamp) {
    Pair pair = narrow_connection();
    set_option(pair.out, SOL_SOCKET, SO_TIMESTAMPING, REPORT_OFFSETS);
    char control[CMSG_SPACE(sizeof(int))] __attribute__((aligned(8))) = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){data, sizeof data}, .msg_iovlen = 1,
                             .msg_control = control, .msg_controllen = sizeof control};
    struct cmsghdr header = {.cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SO_TIMESTAMPING};
    memcpy(control, &header, sizeof header);
    memcpy(control + CMSG_LEN(0), &(int){SOF_TIMESTAMPING_TX_SCHED}, sizeof(int));
    check_only_the_last_byte_is_stamped(pair, BLOCK(sendmsg, pair.out, &message, 0));
}
