/* Load on a real server on loopback: plays a script on many connections, and checks every reply. */
#include <ctype.h>
#include <getopt.h>
#include <sys/prctl.h>

#include "harness.h"
#include "open-loop.h"
#include "script.h"
#include "stream.h"

enum { LONGEST_REPLY = 4096, ERRORS_SHOWN = 3, BYTES_SHOWN = 120 };

struct client {
  struct stream stream;
  size_t greeted;                  /* how many greetings this connection has made */
  const struct exchange *exchange; /* NULL between requests */
  size_t sent, received;
  long due_ns;
  char reply[LONGEST_REPLY];
};

static long connections = 1, duration_ms = 1000, warm_up_ms, per_second;
static int acks_at_once;
static struct script script;
static SSL_CTX *tls;
static struct client *clients;
static long errors;

/* The client's next request opens a new connection. */
static void fail(struct client *client, const char *why) {
  if (errors++ < ERRORS_SHOWN) {
    size_t shown = client->received < BYTES_SHOWN ? client->received : BYTES_SHOWN;
    for (size_t i = 0; i < shown; i++)
      if (!isprint((unsigned char)client->reply[i])) client->reply[i] = '.';
    warnx("%s, after %zu bytes: %.*s", why, client->received, (int)shown, client->reply);
  }
  stream_close(&client->stream);
}

static long send_rest(struct client *client) {
  const struct record *request = client->exchange->sent;
  long sent = NOT_YET;
  while (client->sent < request->size &&
         (sent = stream_write(&client->stream, request->bytes + client->sent, request->size - client->sent)) > 0)
    client->sent += sent;
  return sent;
}

static void start_exchange(struct client *client) {
  client->exchange = client->greeted < script.greeting_count ? &script.greetings[client->greeted]
                                                             : &script.requests[random() % script.request_count];
  client->sent = client->received = 0;
  send_rest(client); /* a broken connection also raises an event, and fails then */
}

static void start_request(long number, long due_ns) {
  struct client *client = &clients[number];
  if (client->stream.fd < 0) {
    client->stream = stream_on(open_connection(number, SOCK_STREAM), tls);
    client->greeted = 0;
    if (reconnect) reset_on_close(client->stream.fd);
  }
  client->due_ns = due_ns;
  start_exchange(client);
}

/* Between requests nothing may come, so any byte is wrong. */
static enum verdict receive_rest(struct client *client) {
  for (;;) {
    long got = stream_read(&client->stream, client->reply + client->received, LONGEST_REPLY - client->received);
    if (got == NOT_YET) return INCOMPLETE;
    if (got == BROKEN) return fail(client, "the server closed a connection"), WRONG;
    client->received += got;
    enum verdict verdict = client->exchange ? judge(client->exchange, client->reply, client->received) : WRONG;
    if (verdict == RIGHT) return RIGHT;
    if (verdict == WRONG || client->received == LONGEST_REPLY) return fail(client, "a reply is wrong"), WRONG;
  }
}

static bool advance(long number, uint32_t events) {
  struct client *client = &clients[number];
  if (!client->exchange) {
    if (events != EPOLLOUT) receive_rest(client);
    return false;
  }
  if (send_rest(client) == BROKEN) {
    fail(client, "a request cannot be sent");
  } else {
    if (events == EPOLLOUT || client->sent < client->exchange->sent->size) return false;
    enum verdict verdict = receive_rest(client);
    if (verdict == INCOMPLETE && acks_at_once) set_quick_ack(client->stream.fd, true);
    if (verdict == INCOMPLETE) return false;
    if (verdict == RIGHT && client->exchange->sent->kind == GREETING) {
      client->greeted++;
      start_exchange(client);
      return false;
    }
    if (verdict == RIGHT) record_latency(now_ns() - client->due_ns);
    if (verdict == RIGHT && reconnect) stream_close(&client->stream);
  }
  client->exchange = NULL;
  client->received = 0;
  return true;
}

static void run(long milliseconds) {
  if (per_second) open_loop(connections, milliseconds, per_second);
  else closed_loop(0, connections, milliseconds);
}

static void parse_options(int argc, char **argv) {
  const struct option options[] = {
      {"port", required_argument, NULL, 'p'}, {"connections", required_argument, NULL, 'c'},
      {"ms", required_argument, NULL, 'm'},   {"warm-up-ms", required_argument, NULL, 'w'},
      {"rate", required_argument, NULL, 'r'}, {"tls", required_argument, NULL, 't'},
      {"spin", no_argument, &spin, 1},        {"reconnect", no_argument, &reconnect, 1},
      {"ack-at-once", no_argument, &acks_at_once, 1}, {0}};
  for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) switch (option) {
      case 'p': port = positive(optarg); break;
      case 'c': connections = positive(optarg); break;
      case 'm': duration_ms = positive(optarg); break;
      case 'w': warm_up_ms = positive(optarg); break;
      case 'r': per_second = positive(optarg); break;
      case 't': tls = trusting(optarg); break;
      case '?': exit(2);
    }
  if (!port || optind != argc - 1)
    errx(2, "usage: --port N [--connections N] [--warm-up-ms N] [--ms N] SCRIPT\n"
            "  --rate N           an open loop of N requests a second, in place of a closed loop\n"
            "  --tls CERTIFICATE  use TLS, and trust this certificate\n"
            "  --reconnect        use a new connection for each request\n"
            "  --ack-at-once      do not delay the ACK of an incomplete reply\n"
            "  --spin             never sleep, so that the server does not pay to wake this process\n"
            "It prints 'warm' before the measured load and 'loaded' after it, and waits for a line each time.");
  script = read_script(argv[optind]);
}

int main(int argc, char **argv) {
  parse_options(argc, argv);
  signal(SIGPIPE, SIG_IGN);
  prctl(PR_SET_TIMERSLACK, 1); /* a late wake-up would count as the server's latency */
  poller = must(epoll_create1(0), "epoll_create1");
  clients = allocate(connections, sizeof *clients);
  for (long i = 0; i < connections; i++) clients[i].stream.fd = -1;
  for (long i = 0; i < connections; i++) closed_loop(i, 1, 0); /* one at a time: a listen backlog may be 5 */
  run(warm_up_ms);

  checkpoint("warm");
  long wall_ns = now_ns();
  run(duration_ms);
  wall_ns = now_ns() - wall_ns;
  checkpoint("loaded");

  printf("requests=%zu\nseconds=%.6f\nerrors=%ld\n", latencies.count, wall_ns / 1e9, errors);
  if (!latencies.count) errx(1, "no request got the right reply");
  print_percentiles(latencies.ns, latencies.count);
  for (long i = 0; i < connections; i++)
    if (clients[i].stream.fd >= 0) stream_close(&clients[i].stream);
}
