// Eventfds, timerfds, terminals, inotify and splice.
#include "blocked.h"
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/timerfd.h>

static uint64_t value;
static char buffer[256];
static int counter;

static void *read_counter(void *unused __attribute__((unused))) {
    uint64_t count;
    CHECK_EQ(read(counter, &count, sizeof count), sizeof count);
    return AS_POINTER(count);
}

TEST(an_eventfd_semaphore_releases_a_crowd) {
    counter = MUST(eventfd(0, EFD_SEMAPHORE));
    pthread_t *threads = spawn_all(200, read_counter);
    wait_until_blocked();
    check_few_kernel_threads();
    MUST(eventfd_write(counter, 200));
    CHECK_EQ(join_all(threads, 200), 200);
}

// It polls as writable all along, since a smaller number would fit.
TEST(an_eventfd_write_waits_for_room) {
    counter = MUST(eventfd(0, 0));
    MUST(eventfd_write(counter, UINT64_MAX - 3));
    Blocked *writer = BLOCK(eventfd_write, counter, 5);
    CHECK(read_counter(NULL) == AS_POINTER(UINT64_MAX - 3));
    CHECK_EQ(finish(writer), 0);
    CHECK_EQ(read_counter(NULL), 5);
    CHECK_ERRNO(eventfd_write(counter, UINT64_MAX), EINVAL);
    CHECK_ERRNO(read(counter, buffer, 4), EINVAL);
    CHECK_ERRNO(eventfd_read(eventfd(0, EFD_NONBLOCK), &value), EAGAIN);
}

TEST(a_timerfd_wakes_readers_and_pollers) {
    counter = MUST(timerfd_create(CLOCK_MONOTONIC, 0));
    CHECK_ERRNO(read(counter, buffer, 4), EINVAL);
    pthread_t *threads = spawn_all(100, read_counter);
    wait_until_blocked();
    check_few_kernel_threads();
    int64_t start = now_ns();
    MUST(timerfd_settime(counter, 0, &(struct itimerspec){{0, MS / 4}, {0, MS / 4}}, NULL));
    int64_t expirations = join_all(threads, 100);
    CHECK_OP(expirations, >=, 100);
    CHECK_OP(expirations * MS / 4, <=, now_ns() - start);
    CHECK_EQ(poll(&(struct pollfd){counter, POLLIN, 0}, 1, -1), 1);
}

TEST(a_terminal_gives_whole_lines) {
    int master = posix_openpt(O_RDWR | O_NOCTTY);
    if (master < 0) skip("pseudo-terminals");
    MUST(unlockpt(master));
    int terminal = MUST(open(ptsname(master), O_RDWR | O_NOCTTY));
    Blocked *reader = BLOCK(read, terminal, buffer, sizeof buffer);
    put_byte(master, 'a');
    check_still_blocked(reader);
    put_byte(master, '\n');
    CHECK_EQ(finish(reader), 2);
    CHECK_STR(buffer, "a\n");
}

TEST(inotify_wakes_its_reader) {
    int watcher = inotify_init(), file = temporary_file();
    if (watcher < 0) skip("inotify");
    snprintf(buffer, sizeof buffer, "/proc/self/fd/%d", file);
    MUST(inotify_add_watch(watcher, buffer, IN_MODIFY));
    Blocked *reader = BLOCK(read, watcher, buffer, sizeof buffer);
    put_byte(file, 1);
    CHECK_EQ(finish(reader), sizeof(struct inotify_event));
}

TEST(a_fifo_with_no_writer_yet_reads_as_ended) {
    Pair fifo = fifo_pair();
    snprintf(buffer, sizeof buffer, "/proc/self/fd/%d", fifo.in);
    MUST(close(fifo.out));
    int fresh = MUST(open(buffer, O_RDONLY | O_NONBLOCK));
    set_nonblocking(fresh, false);
    CHECK_EQ(poll(&(struct pollfd){fresh, POLLIN, 0}, 1, 0), 0); // So waiting for readiness would hang.
    CHECK_EQ(read(fresh, buffer, 1), 0);
}

TEST(splice_waits_and_leaves_its_pipe_usable) {
    Pair source = tcp_pair(), pipe = pipe_pair();
    Blocked *splicer = BLOCK(splice, source.in, NULL, pipe.out, NULL, 16, 0);
    put_byte(source.out, 's');
    CHECK_EQ(finish(splicer), 1);
    Pair sink = tcp_pair();
    CHECK_EQ(splice(pipe.in, NULL, sink.out, NULL, 1, 0), 1);
    CHECK_EQ(get_byte(sink.in), 's');
    Blocked *reader = BLOCK(read, pipe.in, buffer, 1); // After a splice, a pipe may refuse RWF_NOWAIT.
    put_byte(pipe.out, 1);
    CHECK_EQ(finish(reader), 1);
}
