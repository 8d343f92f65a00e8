// O_NONBLOCK is the program's own, and belongs to the open file, not the descriptor.
#include "blocked.h"
#include <sys/ioctl.h>

static Pair pair;
static char byte;

static void check_blocks(int fd) {
    Blocked *reader = BLOCK(read, fd, &byte, 1);
    CHECK_EQ(fcntl(fd, F_GETFL) & O_NONBLOCK, 0);
    put_byte(pair.out, 1);
    CHECK_EQ(finish(reader), 1);
}

static void check_does_not_block(int fd) {
    CHECK(fcntl(fd, F_GETFL) & O_NONBLOCK);
    CHECK_ERRNO(read(fd, &byte, 1), EAGAIN);
}

static void on_each_kind(void (*check)(void)) {
    Pair pairs[] = {tcp_pair(), udp_pair(), unix_pair(SOCK_STREAM), pipe_pair(), fifo_pair()};
    for (int i = 0; i < COUNT(pairs); i++) {
        pair = pairs[i];
        check_blocks(pair.in);
        check();
    }
}

static void set_flag(void) { set_nonblocking(pair.in, true); }

static void clear_flag(void) { MUST(ioctl(pair.in, FIONBIO, &(int){0})); }

static void change_directly(void) {
    set_flag();
    check_does_not_block(pair.in);
    clear_flag();
    check_blocks(pair.in);
    MUST(ioctl(pair.in, FIONBIO, &(int){1}));
    check_does_not_block(pair.in);
}

TEST(set_by_fcntl_and_ioctl) { on_each_kind(change_directly); }

static void change_through_duplicates(void) {
    int copies[] = {dup(pair.in), dup2(pair.in, 100), dup3(pair.in, 101, O_CLOEXEC),
                    fcntl(pair.in, F_DUPFD, 0), fcntl(pair.in, F_DUPFD_CLOEXEC, 200)};
    for (int i = 0; i < COUNT(copies); i++) {
        set_nonblocking(copies[i], true);
        check_does_not_block(pair.in);
        clear_flag();
        check_blocks(copies[i]);
    }
}

TEST(set_through_a_duplicate) { on_each_kind(change_through_duplicates); }

static void change_in_children(void) {
    CHECK_EQ(wait_for(fork_child(set_flag)), 0);
    check_does_not_block(pair.in);
    CHECK_EQ(wait_for(fork_child(clear_flag)), 0);
    check_blocks(pair.in);
}

TEST(set_by_a_child) { on_each_kind(change_in_children); }

TEST(set_at_creation) {
    int fds[2], server = listener(AF_INET, 4);
    MUST(pipe2(fds, O_NONBLOCK));
    check_does_not_block(fds[0]);
    check_does_not_block(unix_pair(SOCK_STREAM | SOCK_NONBLOCK).in);
    check_does_not_block(bound_socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK));
    client_of(server);
    check_does_not_block(MUST(accept4(server, NULL, NULL, SOCK_NONBLOCK)));
    set_nonblocking(server, true);
    CHECK_ERRNO(accept(server, NULL, NULL), EAGAIN);
    pair.out = client_of(server);
    MUST(poll(&(struct pollfd){server, POLLIN, 0}, 1, -1));
    check_blocks(MUST(accept(server, NULL, NULL)));
}

TEST(setting_it_leaves_a_blocked_read_blocked) {
    pair = tcp_pair();
    Blocked *reader = BLOCK(read, pair.in, &byte, 1);
    set_flag();
    check_still_blocked(reader);
    put_byte(pair.out, 1);
    CHECK_EQ(finish(reader), 1);
}

HELPER(read_standard_input) {
    CHECK_EQ(fcntl(STDIN_FILENO, F_GETFL) & O_NONBLOCK, 0);
    CHECK_EQ(get_byte(STDIN_FILENO), 'x');
}

static void exec_a_native_reader(void) {
    MUST(dup2(pair.in, STDIN_FILENO));
    unsetenv("LD_PRELOAD");
    exec_self("read_standard_input");
}

static void pass_through_exec(void) {
    pid_t child = fork_child(exec_a_native_reader);
    wait_until_process_blocked(child);
    put_byte(pair.out, 'x');
    CHECK_EQ(wait_for(child), 0);
}

TEST(a_descriptor_still_blocks_after_exec) { on_each_kind(pass_through_exec); }
