// The runtime's own descriptors are out of the program's way, and out of its reach.
#include "blocked.h"
#include <sys/resource.h>

static void check_still_working(Pair pair) {
    char byte;
    Blocked *reader = BLOCK(read, pair.in, &byte, 1);
    sleep_ms(1);
    put_byte(pair.out, 1);
    CHECK_EQ(finish(reader), 1);
}

static int descriptor_limit(void) {
    long limit = sysconf(_SC_OPEN_MAX);
    return limit < 1 << 20 ? limit : 1 << 20;
}

static void lower_limit(rlim_t limit) { MUST(setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit, limit})); }

TEST_ON_MAIN(the_lowest_free_number_is_unchanged) {
    Pair pair = pipe_pair();
    int before[32];
    for (int i = 0; i < COUNT(before); i++) before[i] = MUST(dup(pair.in));
    for (int i = 0; i < COUNT(before); i++) MUST(close(before[i]));
    check_still_working(pair);
    for (int i = 0; i < COUNT(before); i++) CHECK_EQ(dup(pair.in), before[i]);
}

TEST(closing_every_number) {
    check_still_working(tcp_pair());
    for (int fd = 3; fd < 64; fd++) close(fd);
    for (int fd = 64, limit = descriptor_limit(); fd < limit; fd++) CHECK_ERRNO(close(fd), EBADF);
    check_still_working(tcp_pair());
}

TEST(close_range) {
    Pair before = tcp_pair();
    check_still_working(before);
    if (syscall(SYS_close_range, 3, ~0U, 0) < 0) skip("Linux 5.9");
    CHECK_ERRNO(fcntl(before.in, F_GETFD), EBADF);
    check_still_working(tcp_pair());
}

TEST(dup2_onto_every_number) {
    Pair pair = pipe_pair();
    check_still_working(pair);
    for (int fd = pair.out + 1, limit = descriptor_limit(); fd < limit; fd++) {
        CHECK_EQ(dup2(pair.in, fd), fd);
        MUST(close(fd));
    }
    check_still_working(pair);
}

TEST(the_highest_number_parks) {
    Pair pair = tcp_pair();
    check_still_working((Pair){MUST(dup2(pair.in, descriptor_limit() - 1)), pair.out});
}

TEST_ON_MAIN(a_small_limit_from_the_start) {
    lower_limit(32);
    check_still_working(tcp_pair());
}

TEST(a_limit_lowered_later) {
    Pair pair = tcp_pair();
    lower_limit(32);
    check_still_working(pair);
    Blocked *reader = BLOCK(read, pair.in, &(char){0}, 1);
    MUST(close(pair.in));
    put_byte(pair.out, 1);
    CHECK_EQ(finish(reader), 1);
}
