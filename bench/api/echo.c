/* An echo server with a fiber for each connection. */
#include "api.h"
#include "net.h"

static long buffer_size;

static void echo(void *connection) {
  int fd = (long)connection;
  char *buffer = allocate(buffer_size, 1);
  set_nodelay(fd);
  for (ssize_t got; (got = read(fd, buffer, buffer_size)) > 0 && write(fd, buffer, got) == got;) continue;
  free(buffer);
  close(fd);
}

int main(int argc, char **argv) {
  buffer_size = start(argc, argv);
  for (int server = open_server(SOCK_STREAM);;)
    check(eastio_fiber_spawn(io, ANY, echo, (void *)must(accept(server, NULL, NULL), "accept"), 0, NULL, NULL));
}
