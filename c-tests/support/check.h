// The test harness, for C and C++. A program is a list of cases and needs no main():
//
//     TEST(a_closed_descriptor_is_refused) { CHECK_ERRNO(fsync(-1), EBADF); }
//
// `./program` runs each case in a process of its own, under a time limit.
// `./program CASE` runs one in place, for a debugger.
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#ifndef SYS_close_range // Older than Linux 5.9's headers.
#define SYS_close_range 436
#endif

#ifdef __cplusplus
extern "C" {
#endif

// Cases (cases.c)

enum { CASE_ON_MAIN = 1, CASE_HELPER = 2 };
void register_case(const char *name, void (*body)(void), int flags);
#define DEFINE_CASE(name, flags)                                                                   \
    static void case_##name(void);                                                                 \
    __attribute__((constructor)) static void register_##name(void) {                               \
        register_case(#name, case_##name, flags);                                                  \
    }                                                                                              \
    static void case_##name(void)

// Runs on a created thread, which must be a fiber if fibers are expected.
#define TEST(name) DEFINE_CASE(name, 0)
// Runs on the main thread, before any other exists.
#define TEST_ON_MAIN(name) DEFINE_CASE(name, CASE_ON_MAIN)
// Runs on the main thread, and only when named: the far side of an exec.
#define HELPER(name) DEFINE_CASE(name, CASE_ON_MAIN | CASE_HELPER)

// Checks (check.c). Both functions end the process, from any thread.

enum { EXIT_SKIPPED = 77 };
__attribute__((noreturn, format(printf, 3, 4))) void fail_at(const char *file, int line,
                                                             const char *format, ...);
__attribute__((noreturn)) void skip(const char *what_is_missing);

#define FAIL(...) fail_at(__FILE__, __LINE__, __VA_ARGS__)
#define CHECK(condition) ((condition) ? (void)0 : FAIL("%s is false", #condition))
#define CHECK_OP(left, op, right)                                                                  \
    do {                                                                                           \
        long long left_ = (long long)(left), right_ = (long long)(right);                          \
        if (!(left_ op right_)) FAIL("%s %s %s: got %lld and %lld", #left, #op, #right, left_, right_); \
    } while (0)
#define CHECK_EQ(actual, expected) CHECK_OP(actual, ==, expected)
#define CHECK_STR(actual, expected) check_str(__FILE__, __LINE__, actual, expected)
// The call returns -1 and sets errno to `expected`.
#define CHECK_ERRNO(call, expected) check_errno(__FILE__, __LINE__, #call, (errno = 0, (long)(call)), expected)
// The call's result, which must not be negative.
#define MUST(call) must(__FILE__, __LINE__, #call, (long)(call))
#define COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

void check_str(const char *file, int line, const char *actual, const char *expected);
void check_errno(const char *file, int line, const char *call, long result, int expected);
long must(const char *file, int line, const char *call, long result);

// Threads (threads.c)

typedef void *(*Routine)(void *);
#define AS_POINTER(number) ((void *)(intptr_t)(number))
#define AS_INT(pointer) ((int)(intptr_t)(pointer))

pthread_t spawn(Routine routine, void *argument);
intptr_t join(pthread_t thread);
// Starts `count` threads, each with its index as argument. join_all() sums their results.
pthread_t *spawn_all(int count, Routine routine);
intptr_t join_all(pthread_t *threads, int count);

pid_t thread_id(void);
bool is_fiber(void);  // The calling thread has a fiber's id.
bool on_fibers(void); // The runner expects fibers: EASTIO_TEST_FIBERS=1.
int kernel_thread_count(void);
// The kernel threads of a process that `counts` accepts, or all if that is NULL.
int count_kernel_threads(pid_t process, bool (*counts)(pid_t process, pid_t task));
// The start of the kernel's own text of a file such as "status". False if the thread has just exited.
bool read_kernel_thread_file(pid_t process, pid_t task, const char *name, char *text, size_t size);
// With hundreds of threads blocked, checks that they hold few kernel threads if on_fibers().
void check_few_kernel_threads(void);
// Returns once every other thread of this process is blocked. It watches kernel threads go
// to sleep, so it binds no fiber. It never returns while a thread spins.
void wait_until_blocked(void);
void wait_until_process_blocked(pid_t process);

// Time (clock.c)

#define MS 1000000LL
int64_t clock_ns(clockid_t clock);
int64_t now_ns(void); // CLOCK_MONOTONIC
struct timespec timespec_of(int64_t ns);
struct timespec deadline_in(clockid_t clock, int64_t ns);
void sleep_ms(int ms);

// Descriptors (descriptors.c). Every socket is on loopback or has an unnamed Unix address.

// What is written to `out` can be read from `in`.
typedef struct { int in, out; } Pair;
Pair tcp_pair(void);
Pair udp_pair(void);
Pair unix_pair(int type);
Pair pipe_pair(void);
Pair fifo_pair(void);
void close_pair(Pair pair);
int bound_socket(int family, int type); // AF_INET or AF_UNIX
int listener(int family, int backlog);
int connect_to(int fd, int server);     // connect() to the address of `server`
int client_of(int server);              // a new socket, connected to `server`
int temporary_file(void);
void put_byte(int fd, char byte);
char get_byte(int fd);
void set_nonblocking(int fd, bool on);
void set_option(int fd, int level, int name, int value);
void set_timeout(int fd, int name, int ms); // SO_RCVTIMEO or SO_SNDTIMEO
size_t fill(int fd);                        // Writes until a write would block; gives the bytes written.
void drain(int fd, size_t bytes);

// Processes (processes.c)

extern const char *program_path;
// The argv that runs case `name` of this program, or all if it is NULL, through EASTIO_TEST_LOADER if that is set.
// Make it before a vfork, since it allocates.
char **self_command(const char *name);
__attribute__((noreturn)) void exec_self(const char *name);
// The path of a file beside this program, such as a lib*.so of its group.
char *sibling_path(const char *name);
// Forks a child that runs `body` and exits with 0.
pid_t fork_child(void (*body)(void));
// Waits for a child, and gives its exit code, or minus the signal that killed it.
int wait_for(pid_t child);

typedef struct { int status; char out[4096], err[4096]; } Output;
// Runs case `name` in a new program. `settings` is NULL or a NULL-ended list of "NAME=value"
// to set and "NAME" to unset.
Output run_self(const char *name, const char *const *settings);

#ifdef __cplusplus
}
#endif
