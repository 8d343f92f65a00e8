// With kernel TLS a read ends where the type of record changes, though more has arrived.
#include "../identity/callers.h"
#include <linux/tls.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

enum { LEVEL_TLS = 282, HANDSHAKE = 22, DATA = 23 };
static char buffer[64];

static void turn_on(int fd, int direction) {
    struct tls12_crypto_info_aes_gcm_128 zero_key = {.info = {TLS_1_2_VERSION, TLS_CIPHER_AES_GCM_128}};
    if (setsockopt(fd, IPPROTO_TCP, TCP_ULP, "tls", sizeof "tls") != 0) skip("kernel TLS");
    if (setsockopt(fd, LEVEL_TLS, direction, &zero_key, sizeof zero_key) != 0) skip("AES-GCM in the kernel");
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
}

static Pair with_tls(Pair pair) { return turn_on(pair.out, TLS_TX), turn_on(pair.in, TLS_RX), pair; }

typedef union { struct cmsghdr header; unsigned char bytes[CMSG_SPACE(1)]; } RecordType;

static struct msghdr *message_of(struct msghdr *message, struct iovec *text, RecordType *type) {
    *message = (struct msghdr){.msg_iov = text, .msg_iovlen = 1, .msg_control = type, .msg_controllen = sizeof *type};
    return message;
}

static void send_record(int fd, int type, const char *text) {
    RecordType control = {.header = {.cmsg_len = CMSG_LEN(1), .cmsg_level = LEVEL_TLS, .cmsg_type = TLS_SET_RECORD_TYPE}};
    control.bytes[CMSG_LEN(0)] = type;
    CHECK_EQ(sendmsg(fd, message_of(&(struct msghdr){0}, &(struct iovec){(char *)text, strlen(text)}, &control), 0), strlen(text));
}

static void expect_record(int fd, int type, int length) {
    RecordType control = {0};
    CHECK_EQ(recvmsg(fd, message_of(&(struct msghdr){0}, &(struct iovec){buffer, sizeof buffer}, &control), 0), length);
    CHECK_EQ(control.bytes[CMSG_LEN(0)], type);
}

static void *read_records(void *connection) {
    Pair pair = *(Pair *)connection;
    for (int round = 0; round < 10; round++) {
        CHECK_EQ(poll(&(struct pollfd){pair.in, POLLIN, 0}, 1, 1), 0);
        send_record(pair.out, DATA, "abc");
        send_record(pair.out, HANDSHAKE, "hi");
        send_record(pair.out, DATA, "defg");
        sleep_ms(1); // Gives the poller the chance to use up its one event.
        CHECK_EQ(read(pair.in, buffer, sizeof buffer), 3);
        expect_record(pair.in, HANDSHAKE, 2);
        CHECK_EQ(read(pair.in, buffer, sizeof buffer), 4);
    }
    return expect_fiber(NULL);
}

TEST(turned_on_by_the_reader) {
    Pair pair = with_tls(tcp_pair());
    read_records(&pair);
}

TEST_ON_MAIN(turned_on_before_the_first_thread) {
    Pair pair = with_tls(tcp_pair());
    join(spawn(read_records, &pair));
}

TEST(turned_on_through_a_duplicate) {
    Pair pair = tcp_pair();
    with_tls((Pair){MUST(dup(pair.in)), pair.out});
    read_records(&pair);
}
