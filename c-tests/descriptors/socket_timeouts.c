// SO_RCVTIMEO and SO_SNDTIMEO.
#include "blocked.h"
#include <limits.h>

// The kernel counts in ticks of up to 10 ms, so it may be one early.
enum { TIMEOUT_MS = 30, EARLIEST_MS = 20 };
static char buffer[4 << 20];

#define CHECK_TIMES_OUT(call)                                                                      \
    do {                                                                                           \
        int64_t start = now_ns();                                                                  \
        CHECK_ERRNO(call, EAGAIN);                                                                 \
        CHECK_OP(now_ns() - start, >=, EARLIEST_MS * MS);                                          \
    } while (0)

static void check_read_outlasts_the_timeout(Pair pair) {
    Blocked *reader = BLOCK(read, pair.in, buffer, 1);
    sleep_ms(2 * TIMEOUT_MS);
    put_byte(pair.out, 1);
    CHECK_EQ(finish(reader), 1);
}

TEST(a_receive_times_out_and_zero_means_for_ever) {
    Pair pairs[] = {tcp_pair(), udp_pair(), unix_pair(SOCK_STREAM)};
    for (int i = 0; i < COUNT(pairs); i++) {
        set_timeout(pairs[i].in, SO_RCVTIMEO, TIMEOUT_MS);
        CHECK_TIMES_OUT(read(pairs[i].in, buffer, 1));
        set_timeout(pairs[i].in, SO_RCVTIMEO, 0);
        set_timeout(pairs[i].in, SO_SNDTIMEO, TIMEOUT_MS);
        check_read_outlasts_the_timeout(pairs[i]);
    }
}

TEST(partial_transfers_give_their_count) {
    Pair pair = unix_pair(SOCK_STREAM);
    set_timeout(pair.out, SO_SNDTIMEO, TIMEOUT_MS);
    set_timeout(pair.in, SO_RCVTIMEO, TIMEOUT_MS);
    long sent = MUST(write(pair.out, buffer, sizeof buffer));
    CHECK_OP(sent, <, sizeof buffer);
    CHECK_TIMES_OUT(write(pair.out, buffer, sizeof buffer));
    CHECK_EQ(recv(pair.in, buffer, sizeof buffer, MSG_WAITALL), sent);
}

TEST(accept_times_out_and_its_sockets_inherit_the_timeout) {
    int server = listener(AF_INET, 1);
    set_timeout(server, SO_RCVTIMEO, TIMEOUT_MS);
    CHECK_TIMES_OUT(accept(server, NULL, NULL));
    client_of(server);
    MUST(poll(&(struct pollfd){server, POLLIN, 0}, 1, -1));
    set_timeout(server, SO_RCVTIMEO, 0); // Too late for the connection that is already queued.
    int accepted = MUST(accept(server, NULL, NULL));
    CHECK_TIMES_OUT(read(accepted, buffer, 1));
}

TEST(accepted_unix_sockets_inherit_nothing) {
    int server = listener(AF_UNIX, 1);
    set_timeout(server, SO_RCVTIMEO, TIMEOUT_MS);
    int client = client_of(server);
    check_read_outlasts_the_timeout((Pair){MUST(accept(server, NULL, NULL)), client});
}

TEST(huge_negative_and_invalid_timeouts) {
    Pair pair = tcp_pair();
    struct timeval huge = {LONG_MAX, 0}, invalid = {0, 1000000};
    MUST(setsockopt(pair.in, SOL_SOCKET, SO_RCVTIMEO, &huge, sizeof huge));
    CHECK_ERRNO(setsockopt(pair.in, SOL_SOCKET, SO_RCVTIMEO, &invalid, sizeof invalid), EDOM);
    CHECK_ERRNO(setsockopt(pair.in, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, 1}, 4), EINVAL);
    check_read_outlasts_the_timeout(pair);
    set_timeout(pair.in, SO_RCVTIMEO, -1000); // Reads back as zero, but means no waiting at all.
    CHECK_ERRNO(read(pair.in, buffer, 1), EAGAIN);
}

static Pair shared;

static void set_the_timeout(void) { set_timeout(shared.in, SO_RCVTIMEO, TIMEOUT_MS); }

TEST(a_timeout_set_through_a_duplicate_applies) {
    shared = tcp_pair();
    check_read_outlasts_the_timeout(shared);
    set_timeout(MUST(dup(shared.in)), SO_RCVTIMEO, TIMEOUT_MS);
    CHECK_TIMES_OUT(read(shared.in, buffer, 1));
}

TEST(a_timeout_set_by_a_child_applies) {
    shared = tcp_pair();
    check_read_outlasts_the_timeout(shared);
    CHECK_EQ(wait_for(fork_child(set_the_timeout)), 0);
    CHECK_TIMES_OUT(read(shared.in, buffer, 1));
}

static void *time_out(void *unused) {
    CHECK_TIMES_OUT(read(shared.in, buffer, 1));
    return unused;
}

TEST_ON_MAIN(a_timeout_set_before_the_first_thread_applies) {
    shared = tcp_pair();
    set_the_timeout();
    join_all(spawn_all(8, time_out), 8);
}
