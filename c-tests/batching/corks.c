// A reply in pieces goes as one segment, and a piece that nothing follows is not left behind.
#include "../identity/callers.h"
#include "counters.h"
#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>

// The kernel sends a forgotten piece by itself after 200 ms, so a wait that is shorter shows who did.
static const int64_t BEFORE_KERNEL_WOULD = 150 * MS;
enum { MOST_ROUNDS = 20000, TRIES = 10 };

static Pair connection;

// The library does not see these, so they end no burst.
static int queued(int fd, int request) {
    int bytes;
    CHECK_EQ(direct_call(SYS_ioctl, fd, request, (long)&bytes, 0), 0);
    return bytes;
}

static int unsent(void) { return queued(connection.out, SIOCOUTQNSD); }

static void connect_anew(void) {
    connection = tcp_pair();
    set_option(connection.out, IPPROTO_TCP, TCP_NODELAY, 1);
}

static void expect_text(const char *text) {
    char got[16] = "";
    CHECK_EQ(recv(connection.in, got, strlen(text), MSG_WAITALL), strlen(text));
    CHECK_STR(got, text);
}

static void write_piece(const char *text) { CHECK_EQ(write(connection.out, text, 4), 4); }
static void write_body(void) { write_piece("body"); }

static void (*send_piece)(const char *text) = write_piece;
static void (*send_body)(void) = write_body;

// Replies until the head of one is held back, and returns with its body not sent. False if none ever was.
__attribute__((noinline)) static bool hold_a_head(int rounds) {
    for (int round = 0; round < rounds; round++) {
        send_piece("head");
        if (round > 100 && (unsent() || !on_fibers())) return on_fibers();
        send_body();
        expect_text("headbody");
    }
    return false;
}

// An emulated processor may be too slow for one send to follow another at once.
static void check_corked(bool has_corked) {
    if (on_fibers() && !has_corked && getenv("EASTIO_TEST_EMULATED")) skip("a faster processor");
    CHECK_EQ(has_corked, on_fibers());
}

static void connect_and_hold_a_head(void) {
    connect_anew();
    check_corked(hold_a_head(MOST_ROUNDS));
}

static void check_body_takes_head_along(void) {
    for (int try = 0; try < TRIES; try++, close_pair(connection)) {
        connect_and_hold_a_head();
        send_body();
        // If a slow turn has ended the burst, the body may have been taken for a head.
        CHECK_OP(unsent(), <=, strlen("body"));
        expect_text("headbody");
    }
    check_corked(runtime_counter("worker_corks_right") > 0);
}

static void send_without_waiting(const char *text) { CHECK_EQ(send(connection.out, text, 4, MSG_DONTWAIT | MSG_NOSIGNAL), 4); }

static void send_as_message(const char *text) {
    CHECK_EQ(sendmsg(connection.out, &(struct msghdr){.msg_iov = &(struct iovec){(char *)text, 4}, .msg_iovlen = 1}, 0), 4);
}

static int file;

static void open_body(void) { CHECK_EQ(write(file = temporary_file(), "body", 4), 4); }
static void send_body_from_file(void) { CHECK_EQ(sendfile(connection.out, file, &(off_t){0}, 4), 4); }

static void read_body_and_ask_for_room(void) {
    char body[4];
    MUST(lseek(file, 0, SEEK_SET));
    CHECK_EQ(read(file, body, 4), 4);
    CHECK_EQ(poll(&(struct pollfd){connection.out, POLLOUT, 0}, 1, 1000), 1);
    write_piece(body);
}

TEST(two_writes) { check_body_takes_head_along(); }
TEST(sends_that_do_not_wait) { send_piece = send_without_waiting, check_body_takes_head_along(); }
TEST(a_message_and_a_write) { send_piece = send_as_message, check_body_takes_head_along(); }
TEST(a_write_and_a_file) { open_body(), send_body = send_body_from_file, check_body_takes_head_along(); }
TEST(a_read_and_a_poll_between_them) { open_body(), send_body = read_body_and_ask_for_room, check_body_takes_head_along(); }

// Each of these comes in place of the body.
#define PUSHED_BY(name, ...)                                                                       \
    TEST(pushed_by_##name) {                                                                       \
        Pair other = pipe_pair();                                                                  \
        open_body();                                                                               \
        connect_and_hold_a_head();                                                                 \
        __VA_ARGS__;                                                                               \
        CHECK_EQ(unsent(), 0);                                                                     \
        expect_text("head");                                                                       \
        close_pair(other);                                                                         \
    }

static void do_nothing(void) {}

PUSHED_BY(a_sleep, usleep(100))
PUSHED_BY(a_timed_wait, sem_t never; sem_init(&never, 0, 0); struct timespec end = deadline_in(CLOCK_REALTIME, MS); sem_timedwait(&never, &end))
PUSHED_BY(a_write_elsewhere, put_byte(other.out, 'x'))
PUSHED_BY(a_write_to_a_file, put_byte(file, 'x'))
PUSHED_BY(a_slow_call, MUST(fsync(file)))
PUSHED_BY(binding, bind_to_kernel_thread())
PUSHED_BY(a_fork, wait_for(fork_child(do_nothing)))
PUSHED_BY(a_poll_of_the_peer, CHECK_EQ(poll(&(struct pollfd){connection.in, POLLIN, 0}, 1, 0), 1))
PUSHED_BY(a_peek_of_the_peer, CHECK_EQ(recv(connection.in, (char[8]){}, 8, MSG_PEEK | MSG_DONTWAIT), 4))
PUSHED_BY(a_question_about_the_socket, int bytes; MUST(ioctl(connection.out, SIOCOUTQNSD, &bytes)); CHECK_EQ(bytes, 0))
PUSHED_BY(a_duplicate, MUST(dup(connection.out)))
PUSHED_BY(an_empty_write, CHECK_EQ(write(connection.out, "", 0), 0))
PUSHED_BY(an_empty_send, CHECK_EQ(send(connection.out, "", 0, 0), 0))
PUSHED_BY(a_send_that_fails, CHECK_ERRNO(syscall(SYS_write, connection.out, 8, 1), EFAULT))
PUSHED_BY(a_file_at_its_end, CHECK_EQ(sendfile(connection.out, file, NULL, 4), 0))
PUSHED_BY(the_programs_own_cork, set_option(connection.out, IPPROTO_TCP, TCP_CORK, 1))

static void *hold_a_head_and_end(void *unused) { return connect_and_hold_a_head(), unused; }

TEST(pushed_by_the_threads_end) {
    join(spawn(hold_a_head_and_end, NULL));
    CHECK_EQ(unsent(), 0);
}

// A busy machine may keep the monitor away for as long as the kernel takes, but not every time.
static void check_pushed_during(void (*activity)(void)) {
    for (int try = 0; try < TRIES; try++, close_pair(connection)) {
        connect_and_hold_a_head();
        int64_t start = now_ns();
        activity();
        if (now_ns() - start < BEFORE_KERNEL_WOULD) return;
    }
    FAIL("only the kernel's timer sent the piece");
}

static void spin_until_it_arrives(void) { while (!queued(connection.in, FIONREAD)) {} }
static void block_unseen_until_it_arrives(void) { while (direct_call(SYS_poll, (long)&(struct pollfd){connection.in, POLLIN, 0}, 1, -1, 0) != 1) {} }

TEST(pushed_for_a_thread_that_computes) { check_pushed_during(spin_until_it_arrives); }
TEST(pushed_for_a_thread_that_blocks_unseen) { check_pushed_during(block_unseen_until_it_arrives); }

// Closing a socket with unread input resets it, and discards what it has not sent.
static void hold_a_head_with_input_unread(void) {
    put_byte(connection.in, '?');
    check_corked(hold_a_head(MOST_ROUNDS));
}

TEST(a_close_with_input_unread_loses_nothing) {
    connect_anew();
    hold_a_head_with_input_unread();
    MUST(close(connection.out));
    expect_text("head");
}

static atomic_bool is_held;

__attribute__((noreturn)) static void *hold_a_head_and_spin(void *unused __attribute__((unused))) {
    hold_a_head_with_input_unread();
    for (is_held = true;;) {}
}

static void spin_until_another_thread_holds_a_head(void) {
    for (spawn(hold_a_head_and_spin, NULL); !is_held;) {}
}

TEST_ON_MAIN(nor_does_a_close_by_another_thread) {
    start_runtime();
    connect_anew();
    spin_until_another_thread_holds_a_head();
    MUST(close(connection.out));
    expect_text("head");
}

static int report;
static void (*end_process)(void);

// Passes the reading end to the parent, which outlives the process.
static void hold_a_head_and_end_process(void) {
    start_runtime();
    connect_anew();
    MUST(fcntl(connection.out, F_SETFD, FD_CLOEXEC));
    union { struct cmsghdr header; char bytes[CMSG_SPACE(sizeof(int))]; } control = {
        .header = {.cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
    memcpy(CMSG_DATA(&control.header), &connection.in, sizeof(int));
    MUST(sendmsg(report, &(struct msghdr){.msg_iov = &(struct iovec){"x", 1}, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control}, 0));
    spin_until_another_thread_holds_a_head();
    end_process();
}

static void check_head_outlives(void (*end)(void)) {
    Pair reports = unix_pair(SOCK_STREAM);
    report = reports.out, end_process = end;
    int status = wait_for(fork_child(hold_a_head_and_end_process));
    if (status == EXIT_SKIPPED) exit(status);
    CHECK_EQ(status, 0);
    union { struct cmsghdr header; char bytes[CMSG_SPACE(sizeof(int))]; } control;
    MUST(recvmsg(reports.in, &(struct msghdr){.msg_iov = &(struct iovec){(char[1]){}, 1}, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control}, 0));
    memcpy(&connection.in, CMSG_DATA(&control.header), sizeof(int));
    expect_text("head");
}

static void leave_at_once(void) { _exit(0); }
static void run_another_program(void) { exec_self("nothing"); }

HELPER(nothing) {}
TEST_ON_MAIN(nor_does_the_end_of_the_process) { check_head_outlives(leave_at_once); }
TEST_ON_MAIN(nor_does_an_exec) { check_head_outlives(run_another_program); }

static void send_more(void) { CHECK_EQ(send(connection.out, "body", 4, MSG_MORE), 4); }

TEST(what_the_program_holds_back_stays_held) {
    connect_and_hold_a_head();
    send_more();
    expect_text("head");
    set_option(connection.out, IPPROTO_TCP, TCP_CORK, 1);
    for (int round = 0; round < 100; round++) write_piece("more");
    usleep(100);
    int is_corked = 0;
    MUST(getsockopt(connection.out, IPPROTO_TCP, TCP_CORK, &is_corked, &(socklen_t){sizeof is_corked}));
    CHECK_EQ(is_corked, 1);
}

static void check_never_corked(void) {
    hold_a_head(200);
    usleep(100);
    CHECK_EQ(runtime_counter("worker_corks_right") + runtime_counter("worker_corks_wrong"), 0);
}

TEST(a_shared_socket_is_left_alone) {
    connect_anew();
    MUST(dup(connection.out));
    check_never_corked();
}

static void compute_and_write_body(void) { burn_cpu(1), write_body(); }

TEST(a_piece_that_is_followed_late_is_not_held) {
    connect_anew();
    send_body = compute_and_write_body;
    check_never_corked();
}

static void *expect_no_corks(void *unused) { return connect_anew(), check_never_corked(), unused; }

HELPER(without_corks) { join(spawn(expect_no_corks, NULL)); }

TEST_ON_MAIN(the_setting_switches_it_off) {
    CHECK_EQ(run_self("without_corks", (const char *[]){"EASTIO_BATCH=off", NULL}).status, 0);
}
