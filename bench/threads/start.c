/* The shortest program with a thread, and the shortest without. The driver times the whole process. */
#include "thread.h"

static void *nothing(void *unused) { return unused; }

int main(int argc, char **argv) {
  if (argc != 3 || strcmp(argv[1], "start")) errx(2, "usage: start threaded|plain");
  if (!strcmp(argv[2], "threaded")) join_thread(start_thread(nothing, NULL));
  else if (strcmp(argv[2], "plain")) errx(2, "'%s' is neither threaded nor plain", argv[2]);
}
