// libgomp's barriers, locks and task queues, all of which make their futex calls inline.
#include <omp.h>

#include "crew.h"

enum { ROUNDS = 20, ITEMS = 2000 };

static int own_number;
#pragma omp threadprivate(own_number)

static long fibonacci(int n) {
  if (n < 2) return n;
  long left, right;
#pragma omp task shared(left)
  left = fibonacci(n - 1);
  right = fibonacci(n - 2);
#pragma omp taskwait
  return left + right;
}

static void run_round(void) {
  long sum = 0, entered = 0, in_turn = 0, from_tasks = 0;
#pragma omp parallel
  {
    CHECK(own_number == omp_get_thread_num(), "thread %d has another's data", omp_get_thread_num());
#pragma omp critical
    entered++;
#pragma omp for ordered schedule(dynamic, 10) reduction(+ : sum)
    for (int item = 0; item < ITEMS; item++) {
      sum += item;
#pragma omp ordered
      CHECK(in_turn++ == item, "item %d ran out of turn", item);
    }
#pragma omp single
    from_tasks = fibonacci(15);
  }
  CHECK(entered == THREADS, "%ld threads entered", entered);
  CHECK(sum == ITEMS * (ITEMS - 1) / 2, "the sum is %ld", sum);
  CHECK(from_tasks == 610, "the tasks gave %ld", from_tasks);
}

int main(void) {
  omp_set_num_threads(THREADS);
#pragma omp parallel
  own_number = omp_get_thread_num();
  for (int round = 0; round < ROUNDS; round++) run_round();
  wait_to_be_counted();
  run_round();
  puts("finished");
}
