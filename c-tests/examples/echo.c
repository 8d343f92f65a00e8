// An echo server with a fiber for each connection, written with blocking calls.
#include "example.h"

static void echo(void *connection) {
    int fd = (intptr_t)connection;
    char buffer[1024];
    for (ssize_t size; (size = read(fd, buffer, sizeof buffer)) > 0;)
        if (send(fd, buffer, size, MSG_NOSIGNAL) < 0) break;
    close(fd);
}

static void accept_all(void *listener) {
    for (intptr_t fd; (fd = accept(*(int *)listener, NULL, NULL)) >= 0;)
        check(eastio_fiber_spawn(eastio_iomanager_current(), EASTIO_ANY_WORKER, echo, (void *)fd, 0, "echo", NULL));
}

int main(void) {
    eastio_iomanager_t *io;
    int listener = listen_on_loopback();
    check(eastio_iomanager_new(2, false, "echo", &io));
    check(eastio_schedule(io, EASTIO_ANY_WORKER, accept_all, &listener));
    for (int i = 0; i < 10; i++) {
        int client = connect_to(listener);
        say(client, "hello");
        expect(client, "hello");
        close(client);
    }
    shutdown(listener, SHUT_RDWR); // Ends the accept.
    check(eastio_iomanager_free(io));
}
