// A few threads own a ring each, and echo through it for the others, which make blocking calls.
#include <liburing.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "crew.h"

enum { OWNERS = 4, ROUNDS = 100 };

typedef struct {
  struct io_uring ring;
  int completions;
} Ring;

static struct { int owner_end, client_end; } links[THREADS];

static void open_ring(Ring *self) {
  int result = io_uring_queue_init(8, &self->ring, IORING_SETUP_SINGLE_ISSUER);
  if (result == -EINVAL) result = io_uring_queue_init(8, &self->ring, 0);  // before Linux 6.0
  CHECK(!result, "io_uring_queue_init: %s", strerror(-result));
  self->completions = eventfd(0, 0);
  CHECK(!io_uring_register_eventfd(&self->ring, self->completions), "cannot register an eventfd");
}

// Waits outside the ring, where a fiber could change kernel threads with a request in flight.
static int perform(Ring *self) {
  int submitted = io_uring_submit(&self->ring);
  CHECK(submitted == 1, "io_uring_submit: %s", strerror(-submitted));
  struct io_uring_cqe *completion;
  for (eventfd_t count; io_uring_peek_cqe(&self->ring, &completion);) eventfd_read(self->completions, &count);
  int result = completion->res;
  io_uring_cqe_seen(&self->ring, completion);
  CHECK(result >= 0, "a request gave: %s", strerror(-result));
  return result;
}

static void serve(int owner) {
  Ring self;
  open_ring(&self);
  for (int round = 0; round < ROUNDS; round++) {
    for (int client = OWNERS + owner; client < THREADS; client += OWNERS) {
      int fd = links[client].owner_end, message;
      io_uring_prep_recv(io_uring_get_sqe(&self.ring), fd, &message, sizeof message, 0);
      CHECK(perform(&self) == sizeof message, "short recv");
      io_uring_prep_send(io_uring_get_sqe(&self.ring), fd, &message, sizeof message, 0);
      CHECK(perform(&self) == sizeof message, "short send");
    }
  }
  for (int client = OWNERS + owner; client < THREADS; client += OWNERS) {
    io_uring_prep_close(io_uring_get_sqe(&self.ring), links[client].owner_end);
    perform(&self);
  }
}

static void ask(int client) {
  int fd = links[client].client_end, reply;
  for (int round = 0; round < ROUNDS; round++) {
    int message = client * ROUNDS + round;
    CHECK(write(fd, &message, sizeof message) == sizeof message, "write: %m");
    CHECK(read(fd, &reply, sizeof reply) == sizeof reply, "read: %m");
    CHECK(reply == message, "sent %d, got %d", message, reply);
  }
  CHECK(read(fd, &reply, sizeof reply) == 0, "no end of file after the ring's close");
}

static void work(int index) { (index < OWNERS ? serve : ask)(index); }

int main(void) {
  for (int client = OWNERS; client < THREADS; client++) {
    int ends[2];
    CHECK(!socketpair(AF_UNIX, SOCK_STREAM, 0, ends), "socketpair: %m");
    links[client].owner_end = ends[0];
    links[client].client_end = ends[1];
  }
  crew_start(work);
  crew_await_work();
  crew_finish();
}
