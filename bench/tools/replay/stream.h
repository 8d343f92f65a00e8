/* A non-blocking connection, plain or with TLS. */
#pragma once
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/socket.h>

#include "common.h"

struct stream {
  int fd;
  SSL *tls;
};

/* A read or a write gives one of these, or a count of bytes. */
enum { BROKEN = -1, NOT_YET = 0 };

static SSL_CTX *trusting(const char *certificate) {
  SSL_CTX *context = SSL_CTX_new(TLS_client_method());
  if (!context || !SSL_CTX_load_verify_locations(context, certificate, NULL)) errx(2, "cannot load %s", certificate);
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
  SSL_CTX_set_read_ahead(context, true); /* one system call for a record, not two */
  return context;
}

/* The first read or write makes the TLS handshake. */
static struct stream stream_on(int fd, SSL_CTX *context) {
  struct stream stream = {fd, NULL};
  if (!context) return stream;
  if (!(stream.tls = SSL_new(context)) || !SSL_set_fd(stream.tls, fd)) errx(1, "cannot start TLS");
  SSL_set_connect_state(stream.tls);
  return stream;
}

static long progress(const struct stream *stream, long result) {
  if (result > 0) return result;
  if (!stream->tls) return result < 0 && errno == EAGAIN ? NOT_YET : BROKEN;
  int why = SSL_get_error(stream->tls, result);
  if (why == SSL_ERROR_WANT_READ || why == SSL_ERROR_WANT_WRITE) return NOT_YET;
  ERR_print_errors_fp(stderr);
  return BROKEN;
}

static long stream_write(const struct stream *stream, const char *bytes, size_t size) {
  return progress(stream, stream->tls ? SSL_write(stream->tls, bytes, size) : send(stream->fd, bytes, size, 0));
}

static long stream_read(const struct stream *stream, char *bytes, size_t size) {
  return progress(stream, stream->tls ? SSL_read(stream->tls, bytes, size) : recv(stream->fd, bytes, size, 0));
}

static void stream_close(struct stream *stream) {
  if (stream->tls && SSL_shutdown(stream->tls) < 0) ERR_clear_error();
  SSL_free(stream->tls);
  close(stream->fd);
  *stream = (struct stream){-1, NULL};
}
