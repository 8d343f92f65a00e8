// A short read does not always mean that the next one would block.
#include "blocked.h"
#include <netinet/in.h>
#include <netinet/tcp.h>

static char buffer[64];

// Has a read park once, so that the descriptor is known to the poller.
static Pair after_a_parked_read(Pair pair) {
    Blocked *reader = BLOCK(read, pair.in, buffer, sizeof buffer);
    put_byte(pair.out, 0);
    CHECK_EQ(finish(reader), 1);
    return pair;
}

TEST(a_hang_up_behind_the_data) {
    Pair pairs[] = {tcp_pair(), unix_pair(SOCK_STREAM), pipe_pair(), fifo_pair()};
    for (int i = 0; i < COUNT(pairs); i++) {
        Pair pair = after_a_parked_read(pairs[i]);
        put_byte(pair.out, 1);
        MUST(close(pair.out));
        sleep_ms(1); // Gives the poller the chance to use up its one event.
        CHECK_EQ(read(pair.in, buffer, sizeof buffer), 1);
        CHECK_EQ(read(pair.in, buffer, sizeof buffer), 0);
        CHECK_EQ(read(pair.in, buffer, sizeof buffer), 0);
    }
}

TEST(more_messages_behind_the_first) {
    int packets[2];
    MUST(pipe2(packets, O_DIRECT));
    Pair pairs[] = {udp_pair(), unix_pair(SOCK_DGRAM), unix_pair(SOCK_SEQPACKET), {packets[0], packets[1]}};
    for (int i = 0; i < COUNT(pairs); i++) {
        Pair pair = after_a_parked_read(pairs[i]);
        for (int n = 0; n < 3; n++) put_byte(pair.out, n);
        sleep_ms(1);
        for (int n = 0; n < 3; n++) CHECK_EQ(read(pair.in, buffer, sizeof buffer), 1);
    }
}

TEST(non_blocking_calls_see_data_that_has_just_come) {
    Pair pair = after_a_parked_read(unix_pair(SOCK_STREAM));
    for (int round = 0; round < 100; round++) {
        struct pollfd wanted = {pair.in, POLLIN, 0};
        CHECK_ERRNO(recv(pair.in, buffer, sizeof buffer, MSG_DONTWAIT), EAGAIN);
        CHECK_EQ(poll(&wanted, 1, 0), 0);
        put_byte(pair.out, 1);
        CHECK_EQ(poll(&wanted, 1, 0), 1);
        CHECK_EQ(recv(pair.in, buffer, sizeof buffer, MSG_DONTWAIT), 1);
    }
}

TEST(a_poll_reports_every_ready_descriptor) {
    Pair first = after_a_parked_read(pipe_pair()), second = after_a_parked_read(unix_pair(SOCK_STREAM));
    put_byte(first.out, 1);
    put_byte(second.out, 1);
    struct pollfd wanted[] = {{first.in, POLLIN, 0}, {second.in, POLLIN, 0}};
    for (int round = 0; round < 3; round++) CHECK_EQ(poll(wanted, 2, -1), 2);
}

static Pair shared;

static void take_the_byte(void) { CHECK_EQ(get_byte(shared.in), 1); }

TEST(readiness_that_another_process_used_up_is_not_reported) {
    shared = after_a_parked_read(tcp_pair());
    struct pollfd wanted = {shared.in, POLLIN, 0};
    put_byte(shared.out, 1);
    CHECK_EQ(poll(&wanted, 1, -1), 1);
    CHECK_EQ(wait_for(fork_child(take_the_byte)), 0);
    CHECK_EQ(poll(&wanted, 1, 5), 0);
}

TEST(a_regular_file_is_read_whole_though_partly_cached) {
    enum { SIZE = 4 << 20 };
    int file = temporary_file();
    char *data = calloc(1, SIZE);
    CHECK_EQ(pwrite(file, data, SIZE, 0), SIZE);
    MUST(fdatasync(file));
    CHECK_EQ(posix_fadvise(file, SIZE / 2, SIZE / 2, POSIX_FADV_DONTNEED), 0);
    CHECK_EQ(read(file, data, SIZE), SIZE);
    CHECK_EQ(read(file, data, SIZE), 0);
}

static void *echo(void *fd) {
    char bytes[64];
    for (ssize_t got; (got = MUST(read(AS_INT(fd), bytes, sizeof bytes))) > 0;)
        CHECK_EQ(write(AS_INT(fd), bytes, got), got);
    return NULL;
}

static void *converse(void *index) {
    Pair pair = tcp_pair();
    pthread_t server = spawn(echo, AS_POINTER(pair.in));
    for (int round = 0; round < 500; round++) {
        char reply[8];
        put_byte(pair.out, round % 128);
        if (AS_INT(index) % 2) CHECK_EQ(poll(&(struct pollfd){pair.out, POLLIN, 0}, 1, -1), 1);
        CHECK_EQ(read(pair.out, reply, sizeof reply), 1);
        CHECK_EQ(reply[0], round % 128);
    }
    MUST(close(pair.out));
    return AS_POINTER(join(server));
}

TEST(data_that_races_with_a_short_read_is_never_missed) { join_all(spawn_all(16, converse), 16); }

// Once the urgent byte has been taken, nothing but the short read shows that the mark is there.
static void check_read_stops_at_the_mark(Pair pair, int urgent_reader) {
    set_option(pair.out, IPPROTO_TCP, TCP_NODELAY, 1);
    CHECK_EQ(send(pair.out, "abc", 3, 0), 3);
    CHECK_EQ(send(pair.out, "!", 1, MSG_OOB), 1);
    CHECK_EQ(send(pair.out, "defg", 4, 0), 4);
    while (recv(urgent_reader, buffer, 1, MSG_OOB) != 1) {}
    sleep_ms(1);
    CHECK_EQ(read(pair.in, buffer, sizeof buffer), 3);
    CHECK_EQ(read(pair.in, buffer, sizeof buffer), 4);
}

TEST(data_behind_a_mark_whose_byte_was_taken) {
    for (int round = 0; round < 20; round++) {
        Pair pair = after_a_parked_read(tcp_pair());
        check_read_stops_at_the_mark(pair, round % 2 ? pair.in : MUST(dup(pair.in)));
    }
}
