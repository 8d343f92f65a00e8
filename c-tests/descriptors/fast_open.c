// With TCP_FASTOPEN_CONNECT, connect does nothing and the first write waits for the handshake.
#include "../identity/callers.h"
#include <netinet/in.h>
#include <netinet/tcp.h>

// Needing no cookie stands in for having one from an earlier connection.
static int deferred_client_of(int server) {
    int fd = MUST(socket(AF_INET, SOCK_STREAM, 0));
    if (setsockopt(fd, IPPROTO_TCP, TCP_FASTOPEN_CONNECT, &(int){1}, sizeof(int)) != 0) skip("TCP Fast Open");
    set_option(fd, IPPROTO_TCP, TCP_FASTOPEN_NO_COOKIE, 1);
    MUST(connect_to(fd, server));
    return fd;
}

static int client_of_closed_port(void) { return deferred_client_of(bound_socket(AF_INET, SOCK_STREAM)); }

static void *expect_refusal(void *fd) {
    CHECK_ERRNO(write(AS_INT(fd), "hello", 5), ECONNREFUSED);
    return expect_fiber(NULL);
}

TEST(the_first_write_reports_a_refusal) {
    expect_refusal(AS_POINTER(client_of_closed_port()));
    CHECK_ERRNO(send(client_of_closed_port(), "hello", 5, 0), ECONNREFUSED);
}

TEST_ON_MAIN(a_socket_from_before_the_first_thread) { join(spawn(expect_refusal, AS_POINTER(client_of_closed_port()))); }

TEST(reads_park_once_it_is_connected) {
    enum { CLIENTS = 100 };
    int server = listener(AF_INET, CLIENTS), accepted[CLIENTS];
    pthread_t readers[CLIENTS];
    for (int i = 0; i < CLIENTS; i++) {
        int client = deferred_client_of(server);
        put_byte(client, 'x');
        accepted[i] = MUST(accept(server, NULL, NULL));
        CHECK_EQ(get_byte(accepted[i]), 'x');
        readers[i] = spawn(receive_byte, AS_POINTER(client));
    }
    wait_until_blocked();
    check_few_kernel_threads();
    for (int i = 0; i < CLIENTS; i++) put_byte(accepted[i], i);
    for (int i = 0; i < CLIENTS; i++) CHECK_EQ(join(readers[i]), i);
}
