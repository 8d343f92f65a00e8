/* A CPU-bound OpenMP loop that meets at a barrier several thousand times a second. */
#include "harness.h"

enum { TERMS = 200000 };

static void integrate_pi(long count) {
  for (long pass = 0; pass < count; pass++) {
    double sum = 0;
#pragma omp parallel for reduction(+ : sum)
    for (int i = 0; i < TERMS; i++) {
      double x = (i + 0.5) / TERMS;
      sum += 4 / (1 + x * x) / TERMS;
    }
    if (sum < 3.14159265 || sum > 3.14159266) errx(1, "wrong result: pi is not %.9f", sum);
  }
}

int main(int argc, char **argv) {
  if (argc != 3 || strcmp(argv[1], "openmp")) errx(2, "usage: openmp MILLISECONDS");
  time_operation(integrate_pi, positive(argv[2]));
}
