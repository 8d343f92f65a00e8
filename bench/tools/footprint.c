/* Prints a process's kernel threads and memory. */
#include "footprint.h"

int main(int argc, char **argv) {
  if (argc != 2) errx(2, "usage: PID");
  print_footprint(positive(argv[1]));
}
