/* Closed-loop load on a loopback echo server: one request in flight per connection, every byte checked. */
#include <getopt.h>

#include "footprint.h"
#include "traffic.h"

enum {
  LINE = 64,     /* requests are whole lines, so that fgets can serve them */
  LINES = 1021,  /* distinct requests */
  OPEN_AT_ONCE = 100, /* fits the smallest default listen backlog */
};

struct client {
  int fd;
  unsigned line; /* where its request starts in `text` */
  size_t sent, received;
  long started_ns;
};

static long server_pid, connections = 1, idle, size = LINE, duration_ms = 1000;
static int udp;
static char *text;
static struct client *clients;

static void make_text(void) {
  size_t length = LINES * LINE + size;
  text = allocate(length, 1);
  for (size_t i = 0; i < length; i++) text[i] = i % LINE == LINE - 1 ? '\n' : 'a' + random() % 26;
}

static void send_rest(struct client *client) {
  const char *rest = text + client->line * LINE + client->sent;
  ssize_t sent = send(client->fd, rest, size - client->sent, MSG_NOSIGNAL);
  if (sent >= 0 || errno != EAGAIN) client->sent += must(sent, "send to the server");
}

static void start_request(long number, long now) {
  struct client *client = &clients[number];
  if (client->fd < 0) reset_on_close(client->fd = open_connection(number, udp ? SOCK_DGRAM : SOCK_STREAM));
  *client = (struct client){.fd = client->fd, .line = (client->line + 1) % LINES, .started_ns = now};
  send_rest(client);
}

/* True when this call completed the reply. */
static bool receive_rest(struct client *client) {
  static char reply[1 << 16];
  for (;;) {
    ssize_t got = recv(client->fd, reply, sizeof reply, 0);
    if (got < 0 && errno == EAGAIN) return false;
    if (!must(got, "receive from the server")) errx(1, "the server closed a connection");
    const char *expected = text + client->line * LINE + client->received;
    client->received += got;
    if (client->received > client->sent || memcmp(reply, expected, got)) errx(1, "the server sent a wrong reply");
    if (client->received == (size_t)size) return true;
  }
}

static bool advance(long number, uint32_t events) {
  struct client *client = &clients[number];
  if (client->sent < (size_t)size) send_rest(client);
  if (events == EPOLLOUT || !receive_rest(client)) return false;
  record_latency(now_ns() - client->started_ns);
  if (reconnect) {
    close(client->fd);
    client->fd = -1;
  }
  return true;
}

static void parse_options(int argc, char **argv) {
  const struct option options[] = {
      {"port", required_argument, NULL, 'p'},        {"pid", required_argument, NULL, 'P'},
      {"connections", required_argument, NULL, 'c'}, {"idle", required_argument, NULL, 'i'},
      {"bytes", required_argument, NULL, 'b'},       {"ms", required_argument, NULL, 'm'},
      {"udp", no_argument, &udp, 1},                 {"reconnect", no_argument, &reconnect, 1},
      {"spin", no_argument, &spin, 1},               {0}};
  for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) switch (option) {
      case 'p': port = positive(optarg); break;
      case 'P': server_pid = positive(optarg); break;
      case 'c': connections = positive(optarg); break;
      case 'i': idle = positive(optarg); break;
      case 'b': size = positive(optarg); break;
      case 'm': duration_ms = positive(optarg); break;
      case '?': exit(2);
    }
  if (!port || !server_pid || optind < argc)
    errx(2, "usage: --port N --pid SERVER [--connections N] [--bytes N] [--ms N]\n"
            "  --idle N     hold N more connections that say nothing\n"
            "  --reconnect  use a new connection for each request\n"
            "  --udp        send datagrams\n"
            "  --spin       never sleep, so that the server does not pay to wake this process");
}

int main(int argc, char **argv) {
  parse_options(argc, argv);
  clockid_t server_cpu; /* counts every thread of the process, ended ones too */
  if ((errno = clock_getcpuclockid(server_pid, &server_cpu))) err(1, "process %ld", server_pid);
  make_text();
  poller = must(epoll_create1(0), "epoll_create1");

  long total = connections + idle;
  clients = allocate(total, sizeof *clients);
  for (long i = 0; i < total; i++) clients[i] = (struct client){.fd = -1, .line = random() % LINES};
  for (long i = 0; i < total; i += OPEN_AT_ONCE)
    closed_loop(i, total - i < OPEN_AT_ONCE ? total - i : OPEN_AT_ONCE, 0);
  closed_loop(0, connections, duration_ms / 8); /* warm-up */

  long cpu_ns = clock_ns(server_cpu), wall_ns = now_ns();
  closed_loop(0, connections, duration_ms);
  wall_ns = now_ns() - wall_ns;
  cpu_ns = clock_ns(server_cpu) - cpu_ns;

  printf("per_second=%.0f\n", latencies.count * 1e9 / wall_ns);
  printf("cpu_us=%.3f\n", cpu_ns / 1e3 / latencies.count);
  printf("busy_percent=%.1f\n", cpu_ns * 100.0 / wall_ns);
  print_percentiles(latencies.ns, latencies.count);
  print_footprint(server_pid);
}
