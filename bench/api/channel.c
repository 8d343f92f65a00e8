/* An echo server with a channel for each connection. */
#include "api.h"
#include "net.h"

struct connection {
  int fd;
  eastio_channel_t *channel;
  char buffer[];
};
static long buffer_size;

static void echo(void *argument) {
  struct connection *self = argument;
  ssize_t got = read(self->fd, self->buffer, buffer_size);
  if (got > 0 && write(self->fd, self->buffer, got) == got) return;
  check(eastio_channel_free(self->channel));
  close(self->fd);
  free(self);
}

int main(int argc, char **argv) {
  buffer_size = start(argc, argv);
  for (int server = open_server(SOCK_STREAM);;) {
    struct connection *new = allocate(sizeof *new + buffer_size, 1);
    set_nodelay(new->fd = must(accept(server, NULL, NULL), "accept"));
    check(eastio_channel_new(io, ANY, new->fd, &(eastio_channel_callbacks_t){.on_read = echo}, new, &new->channel));
    check(eastio_channel_enable(new->channel, EASTIO_READ));
  }
}
