/* Parks threads and ends them again, stopping at each stage for the driver to read its memory. */
#include "crowd.h"
#include "harness.h"

static void *nothing(void *unused) { return unused; }

int main(int argc, char **argv) {
  if (argc != 3 || strcmp(argv[1], "park")) errx(2, "usage: park THREADS");
  join_thread(start_thread(nothing, NULL)); /* one-time costs are not per thread */
  checkpoint("empty");
  park_crowd(positive(argv[2]));
  checkpoint("parked");
  release_crowd();
  checkpoint("released");
}
