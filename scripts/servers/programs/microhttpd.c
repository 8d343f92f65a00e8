// libmicrohttpd with a thread per connection: microhttpd PORT DIRECTORY CONNECTION_LIMIT
#include <arpa/inet.h>
#include <fcntl.h>
#include <microhttpd.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

static enum MHD_Result serve(void *cls, struct MHD_Connection *conn, const char *url,
    const char *method, const char *version, const char *data, size_t *size, void **state) {
  (void)cls, (void)method, (void)version, (void)data, (void)size;
  if (!*state) { *state = conn; return MHD_YES; }  /* replying now would end keep-alive */
  struct stat st;
  int fd = open(url + 1, O_RDONLY);
  if (fd < 0 || fstat(fd, &st)) return MHD_NO;
  struct MHD_Response *reply = MHD_create_response_from_fd(st.st_size, fd);
  enum MHD_Result result = MHD_queue_response(conn, 200, reply);
  MHD_destroy_response(reply);
  return result;
}

int main(int argc, char **argv) {
  sigset_t stop; int sig;
  sigemptyset(&stop); sigaddset(&stop, SIGTERM); pthread_sigmask(SIG_BLOCK, &stop, NULL);
  if (argc != 4) return 2;
  struct sockaddr_in at = {.sin_family = AF_INET, .sin_port = htons(atoi(argv[1])),
                           .sin_addr = {htonl(INADDR_LOOPBACK)}};
  if (chdir(argv[2])) return 1;
  struct MHD_Daemon *daemon = MHD_start_daemon(
      MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ERROR_LOG,
      0, NULL, NULL, serve, NULL, MHD_OPTION_SOCK_ADDR, &at,
      MHD_OPTION_CONNECTION_LIMIT, atoi(argv[3]), MHD_OPTION_END);
  if (!daemon) return 1;
  sigwait(&stop, &sig);
  MHD_stop_daemon(daemon);
  puts("stopped");
}
