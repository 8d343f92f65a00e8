// What poll and select write back.
#include "blocked.h"

TEST(poll_fills_in_every_entry) {
    Pair pair = tcp_pair(), quiet = pipe_pair();
    struct pollfd wanted[] = {{-1, POLLIN, -1},      {pair.in, POLLIN, -1}, {quiet.in, POLLIN, -1},
                              {pair.in, POLLRDNORM, -1}, {pair.in, 0, -1}};
    Blocked *poller = BLOCK(poll, wanted, COUNT(wanted), -1);
    put_byte(pair.out, 1);
    CHECK_EQ(finish(poller), 2);
    short expected[] = {0, POLLIN, 0, POLLRDNORM, 0};
    for (int i = 0; i < COUNT(wanted); i++) CHECK_EQ(wanted[i].revents, expected[i]);
}

static void check_close_reports(int watched, int events, int closed, int expected) {
    struct pollfd wanted = {watched, events, 0};
    Blocked *poller = BLOCK(poll, &wanted, 1, -1);
    MUST(close(closed));
    CHECK_EQ(finish(poller), 1);
    CHECK_EQ(wanted.revents, expected);
}

TEST(poll_reports_hang_ups_and_errors) {
    Pair reading = pipe_pair(), writing = pipe_pair(), tcp = tcp_pair();
    check_close_reports(reading.in, 0, reading.out, POLLHUP);
    check_close_reports(writing.out, 0, writing.in, POLLERR);
    check_close_reports(tcp.in, POLLRDHUP, tcp.out, POLLRDHUP);
}

TEST(poll_takes_files_that_epoll_refuses) {
    struct pollfd wanted[] = {{temporary_file(), POLLIN, 0}, {open("/dev/null", O_RDWR), POLLOUT, 0}, {999, POLLIN, 0}};
    CHECK_EQ(poll(wanted, 3, -1), 3);
    CHECK(wanted[0].revents == POLLIN && wanted[1].revents == POLLOUT && wanted[2].revents == POLLNVAL);
    wanted[0].events = POLLPRI;
    CHECK_EQ(poll(wanted, 1, 5), 0);
}

TEST(poll_watches_hundreds_of_descriptors) {
    Pair pairs[300];
    struct pollfd wanted[COUNT(pairs)];
    for (int i = 0; i < COUNT(pairs); i++) pairs[i] = pipe_pair(), wanted[i] = (struct pollfd){pairs[i].in, POLLIN, 0};
    for (int i = 0; i < COUNT(pairs); i += 99) {
        Blocked *poller = BLOCK(poll, wanted, COUNT(wanted), -1);
        put_byte(pairs[i].out, 1);
        CHECK_EQ(finish(poller), 1);
        CHECK_EQ(wanted[i].revents, POLLIN);
        get_byte(pairs[i].in);
    }
}

static fd_set set_of(int first, int second) {
    fd_set set;
    FD_ZERO(&set);
    FD_SET(first, &set);
    FD_SET(second, &set);
    return set;
}

TEST(select_keeps_only_what_is_ready) {
    Pair quiet = tcp_pair(), full = pipe_pair();
    size_t queued = fill(full.out);
    fd_set reads = set_of(quiet.in, quiet.out), writes = set_of(full.out, full.out), errors = reads;
    Blocked *selector = BLOCK(select, FD_SETSIZE, &reads, &writes, &errors, NULL);
    drain(full.in, queued);
    CHECK_EQ(finish(selector), 1);
    CHECK(FD_ISSET(full.out, &writes) && !FD_ISSET(quiet.in, &reads) && !FD_ISSET(quiet.in, &errors));
    errors = set_of(quiet.in, quiet.out);
    selector = BLOCK(select, FD_SETSIZE, NULL, NULL, &errors, NULL);
    CHECK_EQ(send(quiet.out, "!", 1, MSG_OOB), 1);
    CHECK_EQ(finish(selector), 1);
    CHECK(FD_ISSET(quiet.in, &errors));
}

TEST(select_writes_back_the_time_left) {
    Pair pair = pipe_pair();
    fd_set reads = set_of(pair.in, pair.in);
    struct timeval left = {0, 3000};
    CHECK_EQ(select(pair.in + 1, &reads, NULL, NULL, &left), 0);
    CHECK(left.tv_sec == 0 && left.tv_usec == 0 && !FD_ISSET(pair.in, &reads));
    reads = set_of(pair.in, pair.in), left.tv_sec = 1000;
    int64_t start = now_ns();
    Blocked *selector = BLOCK(select, pair.in + 1, &reads, NULL, NULL, &left);
    sleep_ms(10);
    put_byte(pair.out, 1);
    CHECK_EQ(finish(selector), 1);
    int64_t used = 1000000 * MS - (left.tv_sec * 1000 * MS + left.tv_usec * 1000);
    CHECK_OP(used, >=, 10 * MS);
    CHECK_OP(used, <=, now_ns() - start + MS);
}

// glibc hides these from its callers.
TEST(the_raw_calls_write_back_the_time_left) {
    struct timespec left = {0, MS};
    CHECK_EQ(syscall(SYS_ppoll, NULL, 0L, &left, NULL, 8L), 0);
    CHECK_EQ(left.tv_nsec, 0);
    left.tv_nsec = MS;
    CHECK_EQ(syscall(SYS_pselect6, 0L, NULL, NULL, NULL, &left, NULL), 0);
    CHECK_EQ(left.tv_nsec, 0);
    struct timeval coarse = {0, 1000};
    CHECK_EQ(syscall(SYS_select, 0L, NULL, NULL, NULL, &coarse), 0);
    CHECK_EQ(coarse.tv_usec, 0);
}

TEST(select_touches_only_the_words_it_was_given) {
    Pair pair = pipe_pair();
    unsigned long words[] = {1UL << pair.in, ~0UL};
    Blocked *selector = BLOCK(select, pair.in + 1, words, NULL, NULL, NULL);
    put_byte(pair.out, 1);
    CHECK_EQ(finish(selector), 1);
    CHECK(words[0] == 1UL << pair.in && words[1] == ~0UL);
}
