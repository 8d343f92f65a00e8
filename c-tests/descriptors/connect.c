// A blocking connect gives its real outcome.
#include "blocked.h"

static int new_socket(int family) { return MUST(socket(family, SOCK_STREAM, 0)); }

// A backlog of zero holds one connection.
static int full_listener(int family) {
    int server = listener(family, 0);
    client_of(server);
    CHECK_EQ(poll(&(struct pollfd){server, POLLIN, 0}, 1, -1), 1);
    return server;
}

TEST(success_then_already_connected) {
    int server = listener(AF_INET, 1), client = new_socket(AF_INET);
    CHECK_EQ(connect_to(client, server), 0);
    CHECK_EQ(fcntl(client, F_GETFL), O_RDWR);
    CHECK_ERRNO(connect_to(client, server), EISCONN);
}

TEST(refusal_then_another_try) {
    int families[] = {AF_INET, AF_UNIX};
    for (int i = 0; i < COUNT(families); i++) {
        int server = bound_socket(families[i], SOCK_STREAM), client = new_socket(families[i]), error;
        CHECK_ERRNO(connect_to(client, server), ECONNREFUSED);
        MUST(getsockopt(client, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error}));
        CHECK_EQ(error, 0);
        MUST(listen(server, 1));
        CHECK_EQ(connect_to(client, server), 0);
    }
}

// The kernel repeats a dropped SYN after a second, so these all wait together.
TEST(a_full_tcp_backlog_delays_the_outcome) {
    int accepting = full_listener(AF_INET), closing = full_listener(AF_INET), second = full_listener(AF_INET);
    int client = new_socket(AF_INET), duplicated = MUST(dup(new_socket(AF_INET)));
    Blocked *accepted = BLOCK(connect_to, client, accepting);
    Blocked *shared = BLOCK(connect_to, duplicated, second);
    Blocked *refused = BLOCK(connect_to, new_socket(AF_INET), closing);
    CHECK_EQ(fcntl(client, F_GETFL), O_RDWR);
    CHECK_EQ(fcntl(duplicated, F_GETFL), O_RDWR);
    MUST(accept(accepting, NULL, NULL));
    MUST(accept(second, NULL, NULL));
    MUST(shutdown(closing, SHUT_RDWR));
    CHECK_EQ(finish(accepted), 0);
    CHECK_EQ(finish(shared), 0);
    CHECK_EQ(finish(refused), -ECONNREFUSED);
}

static int crowded;

static void *connect_to_crowded(void *unused __attribute__((unused))) {
    return AS_POINTER(connect_to(new_socket(AF_INET), crowded));
}

TEST(waiting_connects_park_with_no_hidden_time_limit) {
    crowded = full_listener(AF_INET);
    pthread_t *threads = spawn_all(100, connect_to_crowded);
    wait_until_blocked();
    check_few_kernel_threads();
    sleep_ms(5200); // Other fiber libraries give up after five seconds.
    for (int i = 0; i < 100; i++) CHECK_EQ(pthread_tryjoin_np(threads[i], NULL), EBUSY);
}

TEST(a_full_unix_backlog_blocks_until_an_accept) {
    int server = full_listener(AF_UNIX), impatient = new_socket(AF_UNIX);
    set_nonblocking(impatient, true);
    CHECK_ERRNO(connect_to(impatient, server), EAGAIN);
    Blocked *connector = BLOCK(connect_to, new_socket(AF_UNIX), server);
    MUST(accept(server, NULL, NULL));
    CHECK_EQ(finish(connector), 0);
}

TEST(the_send_timeout_limits_it) {
    int server = full_listener(AF_INET), tcp = new_socket(AF_INET), local = new_socket(AF_UNIX);
    set_timeout(tcp, SO_SNDTIMEO, 20);
    set_timeout(local, SO_SNDTIMEO, 20);
    CHECK_ERRNO(connect_to(tcp, server), EINPROGRESS);
    CHECK_ERRNO(connect_to(tcp, server), EALREADY);
    CHECK_ERRNO(connect_to(local, full_listener(AF_UNIX)), EAGAIN);
}

TEST(a_non_blocking_connect_is_left_to_the_program) {
    int server = listener(AF_INET, 1), client = new_socket(AF_INET);
    set_nonblocking(client, true);
    CHECK_ERRNO(connect_to(client, server), EINPROGRESS);
    CHECK_EQ(poll(&(struct pollfd){client, POLLOUT, 0}, 1, -1), 1);
    CHECK_EQ(connect_to(client, server), 0);
    CHECK_EQ(fcntl(client, F_GETFL), O_RDWR | O_NONBLOCK);
}

TEST(a_hang_up_seen_before_connecting_is_forgotten) {
    int server = listener(AF_INET, 1), client = new_socket(AF_INET);
    struct pollfd wanted = {client, POLLIN, 0};
    CHECK_EQ(poll(&wanted, 1, -1), 1);
    CHECK_EQ(wanted.revents, POLLHUP);
    MUST(connect_to(client, server));
    Blocked *reader = BLOCK(get_byte, client);
    put_byte(MUST(accept(server, NULL, NULL)), 1);
    CHECK_EQ((char)finish(reader), 1);
}
