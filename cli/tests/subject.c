/* A program whose threads stop in known places. It prints "NAME ID" for each, then "ready". */
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Keeps a function's frame and its name. */
#define KEPT __attribute__((noipa, optimize("no-optimize-sibling-calls"))) static

static pthread_mutex_t locks[2] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
static pthread_barrier_t both_hold_one;
static pthread_t sleeping;
static sem_t named, never;
static int silent[2];
static int *volatile nowhere = (int *)8;
__thread int own_number;

KEPT void take_both(int first) {
  pthread_mutex_lock(&locks[first]);
  pthread_barrier_wait(&both_hold_one);
  pthread_mutex_lock(&locks[!first]);
}

KEPT void left(void) { take_both(0); }
KEPT void right(void) { take_both(1); }
KEPT void sleeper(void) { sleep(600); }
KEPT void joiner(void) { pthread_join(sleeping, NULL); }
KEPT void poller(void) { poll(&(struct pollfd){.fd = silent[0], .events = POLLIN}, 1, -1); }
KEPT void hostile(void) { sem_wait(&never); }
KEPT void in_handler(int signal) { sleep(600 + signal); }

KEPT void signalled(void) {
  signal(SIGUSR1, in_handler);
  raise(SIGUSR1);
}

KEPT void bound(void) {
  sigset_t set;
  sigemptyset(&set);
  sigwait(&set, &(int){0});
}

/* An inline call that any stop would end with EINTR. It waits in the kernel, since its set holds another. */
KEPT void raw(void) {
  struct epoll_event event;
  long result = SYS_epoll_wait, epoll = epoll_create1(0);
  epoll_ctl(epoll, EPOLL_CTL_ADD, epoll_create1(0), &(struct epoll_event){.events = EPOLLIN});
  register long timeout __asm__("r10") = -1;
  __asm__ volatile("syscall" : "+a"(result) : "D"(epoll), "S"(&event), "d"(1), "r"(timeout) : "rcx", "r11", "memory");
}

KEPT void spinner(void) {
  own_number = 77;
  for (;;) __asm__ volatile("");
}

KEPT void crasher(void) {
  own_number = 4242;
  getchar();
  *nowhere = own_number;
}

struct role {
  const char *name;
  void (*play)(void);
};

static const struct role ROLES[] = {
    {"left", left},     {"right", right},         {"sleeper", sleeper}, {"joiner", joiner},
    {"poller", poller}, {"signalled", signalled}, {"bound", bound},     {"hostile", hostile},
    {"raw", raw},       {"spinner", spinner},     {"crasher", crasher},
};

KEPT void *play_role(void *argument) {
  const struct role *role = argument;
  prctl(PR_SET_NAME, role->play == hostile ? "\033[2J\nx" : role->name);
  printf("%s %ld\n", role->name, syscall(SYS_gettid));
  sem_post(&named);
  role->play();
  /* No role ends, unless it was disturbed. */
  _exit(3);
}

int main(int argc, char **argv) {
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  pthread_barrier_init(&both_hold_one, NULL, 2);
  sem_init(&named, 0, 0);
  sem_init(&never, 0, 0);
  if (pipe(silent)) return 1;
  for (int i = 1; i < argc; i++)
    for (const struct role *role = ROLES; role < ROLES + sizeof ROLES / sizeof *ROLES; role++) {
      pthread_t thread;
      if (strcmp(role->name, argv[i])) continue;
      if (pthread_create(&thread, NULL, play_role, (void *)role)) return 1;
      if (role->play == sleeper) sleeping = thread;
      sem_wait(&named);
    }
  puts("ready");
  fflush(stdout);
  pause();
}
