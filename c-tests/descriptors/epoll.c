// The program's own epoll sets keep their modes.
#include "blocked.h"
#include <sys/epoll.h>

static struct epoll_event event;

static void control(int epoll, int operation, int fd, uint32_t events) {
    MUST(epoll_ctl(epoll, operation, fd, &(struct epoll_event){events, {.fd = fd}}));
}

static Blocked *block_on(int epoll) { return BLOCK(epoll_wait, epoll, &event, 1, -1); }

static void expect_event(Blocked *waiter, int fd) {
    CHECK_EQ(finish(waiter), 1);
    CHECK_EQ(event.data.fd, fd);
}

TEST(adding_and_rearming_wake_a_waiter) {
    int epoll = MUST(epoll_create1(0));
    Pair pair = tcp_pair();
    put_byte(pair.out, 1);
    Blocked *waiter = block_on(epoll);
    control(epoll, EPOLL_CTL_ADD, pair.in, EPOLLIN | EPOLLONESHOT);
    expect_event(waiter, pair.in);
    waiter = block_on(epoll);
    control(epoll, EPOLL_CTL_MOD, pair.in, EPOLLIN | EPOLLONESHOT);
    expect_event(waiter, pair.in);
}

static int edges;

static void *take_an_edge(void *unused __attribute__((unused))) {
    struct epoll_event mine;
    CHECK_EQ(epoll_wait(edges, &mine, 1, -1), 1);
    return AS_POINTER(get_byte(mine.data.fd));
}

TEST(each_edge_goes_to_one_waiter) {
    edges = MUST(epoll_create1(0));
    pthread_t *threads = spawn_all(20, take_an_edge);
    wait_until_blocked();
    for (int i = 0; i < 20; i++) {
        Pair pair = pipe_pair();
        control(edges, EPOLL_CTL_ADD, pair.in, EPOLLIN | EPOLLET);
        put_byte(pair.out, i);
    }
    CHECK_EQ(join_all(threads, 20), 190);
    CHECK_EQ(epoll_wait(edges, &event, 1, 2), 0);
}

// The kernel lets sets nest no deeper, so no other poller can watch the outer one.
TEST(deeply_nested_sets) {
    Pair pair = pipe_pair();
    int inner = -1, outer = pair.in;
    for (int depth = 0; depth < 5; depth++) {
        inner = outer, outer = MUST(epoll_create1(0));
        control(outer, EPOLL_CTL_ADD, inner, EPOLLIN);
    }
    struct pollfd wanted = {outer, POLLIN, 0};
    Blocked *waiter = block_on(outer), *poller = BLOCK(poll, &wanted, 1, -1);
    put_byte(pair.out, 1);
    expect_event(waiter, inner);
    CHECK_EQ(finish(poller), 1);
}

TEST(a_wait_outlives_close_and_ignores_o_nonblock) {
    int epoll = MUST(epoll_create1(0));
    Pair pair = pipe_pair();
    control(epoll, EPOLL_CTL_ADD, pair.in, EPOLLIN);
    set_nonblocking(epoll, true);
    Blocked *waiter = block_on(epoll);
    MUST(close(epoll));
    put_byte(pair.out, 1);
    expect_event(waiter, pair.in);
}

TEST(close_takes_a_descriptor_out_of_the_set) {
    int epoll = MUST(epoll_create1(0));
    Pair pair = unix_pair(SOCK_STREAM);
    CHECK_EQ(poll(&(struct pollfd){pair.in, POLLIN, 0}, 1, 1), 0);
    control(epoll, EPOLL_CTL_ADD, pair.in, EPOLLIN | EPOLLOUT);
    MUST(close(pair.in));
    CHECK_EQ(epoll_wait(epoll, &event, 1, 2), 0);
}
