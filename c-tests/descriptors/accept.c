// Many threads accept on one listener, and each connection is delivered once.
#include "blocked.h"
#include <netinet/in.h>

enum { ACCEPTORS = 32, CONNECTIONS = 300, INHERITED = 50 };
static int server;

static void *serve_until_shutdown(void *index) {
    for (int served = 0;; served++) {
        int fd = AS_INT(index) % 2 ? accept(server, NULL, NULL) : accept4(server, NULL, NULL, SOCK_CLOEXEC);
        if (fd < 0) {
            CHECK_EQ(errno, EINVAL);
            return AS_POINTER(served);
        }
        CHECK_EQ(fcntl(fd, F_GETFD), AS_INT(index) % 2 ? 0 : FD_CLOEXEC);
        put_byte(fd, get_byte(fd));
        MUST(close(fd));
    }
}

static void connect_in_bursts(void) {
    for (int burst = 0; burst < CONNECTIONS / 10; burst++) {
        int clients[10];
        for (int i = 0; i < 10; i++) put_byte(clients[i] = client_of(server), i);
        for (int i = 0; i < 10; i++) {
            CHECK_EQ(get_byte(clients[i]), i);
            MUST(close(clients[i]));
        }
    }
    CHECK_EQ(fcntl(server, F_GETFL), O_RDWR);
    MUST(shutdown(server, SHUT_RDWR));
}

static void check_acceptors(int family, int count) {
    server = listener(family, 64);
    pthread_t *threads = spawn_all(count, serve_until_shutdown);
    wait_until_blocked();
    check_few_kernel_threads();
    connect_in_bursts();
    CHECK_EQ(join_all(threads, count), CONNECTIONS);
}

TEST(on_tcp) { check_acceptors(AF_INET, ACCEPTORS); }
TEST(on_a_unix_socket) { check_acceptors(AF_UNIX, ACCEPTORS); }
TEST(hundreds_of_acceptors_park) { check_acceptors(AF_INET, 200); }

HELPER(serve_an_inherited_listener) {
    server = INHERITED;
    dprintf(INHERITED + 1, "%d\n", (int)join_all(spawn_all(ACCEPTORS, serve_until_shutdown), ACCEPTORS));
}

static void exec_a_server(void) { exec_self("serve_an_inherited_listener"); }

TEST(two_processes_race_for_an_inherited_listener) {
    Pair report = pipe_pair();
    server = MUST(dup2(listener(AF_INET, 64), INHERITED));
    MUST(dup2(report.out, INHERITED + 1));
    pid_t child = fork_child(exec_a_server);
    pthread_t *threads = spawn_all(ACCEPTORS, serve_until_shutdown);
    wait_until_process_blocked(child);
    connect_in_bursts();
    CHECK_EQ(wait_for(child), 0);
    int served_by_child;
    CHECK_EQ(fscanf(fdopen(report.in, "r"), "%d", &served_by_child), 1);
    CHECK_EQ(join_all(threads, ACCEPTORS) + served_by_child, CONNECTIONS);
}

TEST(it_gives_the_peer_address) {
    server = listener(AF_INET, 1);
    struct sockaddr_in peer[2], client;
    socklen_t length = sizeof peer;
    Blocked *acceptor = BLOCK(accept, server, peer, &length);
    MUST(getsockname(client_of(server), (struct sockaddr *)&client, &(socklen_t){sizeof client}));
    MUST(finish(acceptor));
    CHECK_EQ(length, sizeof client);
    CHECK_EQ(peer[0].sin_port, client.sin_port);
}

TEST(an_acceptor_that_times_out_strands_no_other) {
    server = listener(AF_INET, 1);
    Blocked *patient = BLOCK(accept, server, NULL, NULL);
    set_timeout(server, SO_RCVTIMEO, 20);
    CHECK_ERRNO(accept(server, NULL, NULL), EAGAIN);
    client_of(server);
    MUST(finish(patient));
}
