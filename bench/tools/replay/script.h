/* A script: what to send to a server, and what it must answer. scripts/servers/script.py writes the file.
 *
 * The file is a series of records: a letter, a length in four little-endian bytes, and that many bytes.
 * A GREETING or a REQUEST begins an exchange, and the records after it are the parts of its reply. */
#pragma once
#include <endian.h>
#include <fcntl.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "common.h"

enum kind {
  GREETING = 'G', /* each connection makes these in order, before its first request */
  REQUEST = 'R',
  EXACTLY = '=', /* these bytes */
  ANY = '?',     /* as many bytes as these, of any value */
  THROUGH = '*', /* anything, up to and including these bytes */
};

struct record {
  enum kind kind;
  size_t size;
  const char *bytes;
};

struct exchange {
  const struct record *sent; /* the parts of the reply follow it */
  size_t parts;
};

struct script {
  struct exchange *greetings, *requests;
  size_t greeting_count, request_count;
};

enum verdict { INCOMPLETE, RIGHT, WRONG };

static struct script read_script(const char *path) {
  enum { HEADER = 5 };
  struct stat file;
  int fd = must(open(path, O_RDONLY), path);
  must(fstat(fd, &file), path);
  const char *at = mmap(NULL, file.st_size, PROT_READ, MAP_PRIVATE | MAP_POPULATE, fd, 0);
  if (at == MAP_FAILED) err(2, "%s", path);
  close(fd);

  size_t most = file.st_size / HEADER + 1;
  struct script script = {allocate(most, sizeof(struct exchange)), allocate(most, sizeof(struct exchange)), 0, 0};
  struct exchange *exchange = NULL;
  struct record *record = allocate(most, sizeof *record);
  for (const char *end = at + file.st_size; at < end; at += HEADER + record++->size) {
    uint32_t size = 0;
    if (end - at >= HEADER) memcpy(&size, at + 1, sizeof size);
    *record = (struct record){*at, le32toh(size), at + HEADER};
    if ((size_t)(end - at) < HEADER + record->size) errx(2, "%s is cut short", path);
    if (record->kind == GREETING || record->kind == REQUEST) {
      if (exchange && !exchange->parts) errx(2, "%s has an exchange with no reply", path);
      exchange = record->kind == GREETING ? &script.greetings[script.greeting_count++]
                                          : &script.requests[script.request_count++];
      exchange->sent = record;
    } else if (exchange && record->size && (record->kind == EXACTLY || record->kind == ANY || record->kind == THROUGH)) {
      exchange->parts++;
    } else {
      errx(2, "%s is not a script", path);
    }
  }
  if (!script.request_count || !exchange->parts) errx(2, "%s lacks a request or its reply", path);
  return script;
}

/* Judges all that has come of a reply so far. */
static enum verdict judge(const struct exchange *exchange, const char *reply, size_t size) {
  const char *end = reply + size;
  for (const struct record *part = exchange->sent + 1; part <= exchange->sent + exchange->parts; part++) {
    if (part->kind == THROUGH && !(reply = memmem(reply, end - reply, part->bytes, part->size))) return INCOMPLETE;
    size_t left = end - reply;
    if (part->kind == EXACTLY && memcmp(reply, part->bytes, left < part->size ? left : part->size)) return WRONG;
    if (left < part->size) return INCOMPLETE;
    reply += part->size;
  }
  return reply == end ? RIGHT : WRONG;
}
