// libpsx drops a capability in every thread, by signalling each entry of /proc/PID/task.
#include <fcntl.h>
#include <stdbool.h>
#include <sys/capability.h>

#include "crew.h"

static int file;

static void expect_capability(int index, bool wanted) {
  cap_t own = cap_get_proc();
  cap_flag_value_t permitted;
  CHECK(own && !cap_get_flag(own, CAP_CHOWN, CAP_PERMITTED, &permitted), "cap_get_proc: %m");
  cap_free(own);
  CHECK((permitted == CAP_SET) == wanted, "thread %d %s CAP_CHOWN", index, wanted ? "lacks" : "kept");
  // A new owner each time, since anyone may name the present one.
  bool could = !fchown(file, 1000 + 2 * index + wanted, -1);
  CHECK(could == wanted, "thread %d %s give a file away", index, could ? "can still" : "cannot");
}

static void drop_capability(void) {
  cap_t own = cap_get_proc();
  cap_value_t dropped = CAP_CHOWN;
  cap_set_flag(own, CAP_EFFECTIVE, 1, &dropped, CAP_CLEAR);
  cap_set_flag(own, CAP_PERMITTED, 1, &dropped, CAP_CLEAR);
  CHECK(!cap_set_proc(own), "cap_set_proc: %m");
  cap_free(own);
}

static void work(int index) {
  expect_capability(index, true);
  crew_meet();
  if (index == 0) drop_capability();
  crew_meet();
  expect_capability(index, false);
}

int main(void) {
  CHECK((file = creat("given-away", 0600)) >= 0, "creat: %m");
  crew_start(work);
  crew_meet();
  crew_meet();
  expect_capability(THREADS, false);
  crew_await_work();
  crew_finish();
}
