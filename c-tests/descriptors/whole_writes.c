// A blocking write returns only when all of it is written, or says how far it came.
#include "blocked.h"
#include <limits.h>
#include <sys/sendfile.h>
#include <sys/uio.h>

enum { SIZE = 16 << 20 };
static char *data;

static void make_data(void) {
    data = malloc(SIZE);
    for (uint32_t i = 0; i < SIZE / 4; i++) ((uint32_t *)data)[i] = i;
}

static int expect_data(int fd, size_t from, size_t to) {
    char buffer[30011];
    while (from < to) {
        ssize_t got = read(fd, buffer, to - from < sizeof buffer ? to - from : sizeof buffer);
        CHECK_OP(got, >, 0);
        CHECK(memcmp(buffer, data + from, got) == 0);
        from += got;
    }
    return 0;
}

static void expect_whole(Blocked *writer, int fd) {
    expect_data(fd, 0, SIZE);
    CHECK_EQ(finish(writer), SIZE);
}

TEST(sixteen_mebibytes_in_one_write) {
    make_data();
    Pair pairs[] = {tcp_pair(), unix_pair(SOCK_STREAM), pipe_pair(), fifo_pair()};
    for (int i = 0; i < COUNT(pairs); i++) expect_whole(BLOCK(write, pairs[i].out, data, SIZE), pairs[i].in);
}

TEST(a_pipe_that_is_shared_in_the_middle_of_a_write) {
    make_data();
    Pair pair = pipe_pair();
    Blocked *writer = BLOCK(write, pair.out, data, SIZE);
    MUST(dup(pair.out));
    expect_whole(writer, pair.in);
}

TEST(vectors_resume_in_the_middle_and_are_left_untouched) {
    make_data();
    static struct iovec parts[IOV_MAX], original[IOV_MAX];
    for (size_t i = 0, offset = 0; i < IOV_MAX; offset += parts[i++].iov_len)
        parts[i] = (struct iovec){data + offset, i == IOV_MAX - 1 ? SIZE - offset : i % 5 * 7001};
    memcpy(original, parts, sizeof parts);
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = IOV_MAX};
    Pair sockets = tcp_pair(), pipe = pipe_pair();
    expect_whole(BLOCK(writev, sockets.out, parts, IOV_MAX), sockets.in);
    expect_whole(BLOCK(writev, pipe.out, parts, IOV_MAX), pipe.in);
    expect_whole(BLOCK(sendmsg, sockets.out, &message, 0), sockets.in);
    CHECK(memcmp(original, parts, sizeof parts) == 0);
    CHECK(message.msg_iov == parts && message.msg_iovlen == IOV_MAX);
}

TEST(sendfile_sends_everything_and_moves_the_right_offset) {
    make_data();
    int file = temporary_file();
    CHECK_EQ(pwrite(file, data, SIZE, 0), SIZE);
    Pair pair = tcp_pair();
    off_t offset = 0;
    expect_whole(BLOCK(sendfile, pair.out, file, &offset, SIZE), pair.in);
    CHECK_EQ(offset, SIZE);
    CHECK_EQ(lseek(file, 0, SEEK_CUR), 0);
    Blocked *past_the_end = BLOCK(sendfile, pair.out, file, NULL, 2 * SIZE);
    CHECK_EQ(fcntl(pair.out, F_GETFL), O_RDWR);
    expect_whole(past_the_end, pair.in);
    CHECK_EQ(lseek(file, 0, SEEK_CUR), SIZE);
    expect_whole(BLOCK(sendfile, MUST(dup(pair.out)), file, &(off_t){0}, SIZE), pair.in);
}

TEST(readers_and_writers_share_one_socket) {
    make_data();
    Pair pair = tcp_pair();
    Blocked *reader = BLOCK(expect_data, pair.out, 0, SIZE), *writer = BLOCK(write, pair.out, data, SIZE);
    CHECK_EQ(write(pair.in, data, SIZE), SIZE);
    CHECK_EQ(finish(reader), 0);
    expect_whole(writer, pair.in);
}

TEST(a_write_cut_short_gives_its_count_and_the_next_gives_the_error) {
    make_data();
    signal(SIGPIPE, SIG_IGN);
    Pair pairs[] = {unix_pair(SOCK_STREAM), pipe_pair(), tcp_pair()};
    for (int i = 0; i < COUNT(pairs); i++) {
        Blocked *writer = BLOCK(write, pairs[i].out, data, SIZE);
        MUST(close(pairs[i].in));
        int written = finish(writer);
        CHECK(written > 0 && written < SIZE);
        CHECK_ERRNO(write(pairs[i].out, data, 1), i == 2 ? ECONNRESET : EPIPE);
    }
}

TEST(non_blocking_writes_are_short) {
    make_data();
    Pair sockets = unix_pair(SOCK_STREAM), pipe = pipe_pair();
    CHECK_OP(MUST(send(sockets.out, data, SIZE, MSG_DONTWAIT)), <, SIZE);
    CHECK_ERRNO(send(sockets.out, data, SIZE, MSG_DONTWAIT), EAGAIN);
    set_nonblocking(pipe.out, true);
    CHECK_EQ(write(pipe.out, data, SIZE), fcntl(pipe.out, F_GETPIPE_SZ));
}

static Pair shared_pipe;

static void *write_records(void *index) {
    char record[3000];
    memset(record, AS_INT(index), sizeof record);
    for (int i = 0; i < 50; i++) CHECK_EQ(write(shared_pipe.out, record, sizeof record), sizeof record);
    return NULL;
}

TEST(small_pipe_writes_are_atomic) {
    shared_pipe = pipe_pair();
    pthread_t *threads = spawn_all(16, write_records);
    for (int i = 0; i < 16 * 50; i++) {
        char record[3000];
        CHECK_EQ(read(shared_pipe.in, record, sizeof record), sizeof record);
        CHECK(memcmp(record, record + 1, sizeof record - 1) == 0);
    }
    join_all(threads, 16);
}
