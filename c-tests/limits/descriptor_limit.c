// A small, lowered or exhausted RLIMIT_NOFILE gives EMFILE, and the program goes on.
#include "../identity/callers.h"
#include <sys/resource.h>

static void set_limits(rlim_t soft, rlim_t hard) { MUST(setrlimit(RLIMIT_NOFILE, &(struct rlimit){soft, hard})); }

// Gives the last descriptor that it could make.
static int use_up_descriptors(void) {
    int last = -1;
    for (int fd; (fd = dup(STDERR_FILENO)) >= 0;) last = fd;
    CHECK_EQ(errno, EMFILE);
    return last;
}

static void *send_late(void *fd) {
    sleep_ms(2);
    put_byte(AS_INT(fd), 'x');
    return NULL;
}

static void check_waits_work(Pair pair) {
    for (int i = 0; i < 4; i++) {
        pthread_t reader = spawn(receive_byte, AS_POINTER(pair.in)), writer = spawn(send_late, AS_POINTER(pair.out));
        CHECK_EQ(join(reader), 'x');
        join(writer);
    }
}

TEST_ON_MAIN(a_small_limit_from_the_start) {
    set_limits(64, 64);
    check_runtime_works();
}

TEST_ON_MAIN(the_first_thread_starts_with_no_descriptor_left) {
    Pair pair = pipe_pair();
    set_limits(32, 32);
    use_up_descriptors();
    check_waits_work(pair);
}

TEST_ON_EACH_THREAD(a_lowered_limit_is_all_the_programs) {
    set_limits(64, 64);
    check_runtime_works();
    Pair pair = tcp_pair();
    int count = 0;
    use_up_descriptors();
    for (int fd = 0; fd < 64; fd++) count += fcntl(fd, F_GETFD) >= 0;
    CHECK_EQ(count, 64);
    check_waits_work(pair);
}

TEST_ON_EACH_THREAD(a_limit_of_zero_stops_no_wait) {
    Pair pair = tcp_pair();
    set_limits(0, 0);
    check_waits_work(pair);
}

TEST_ON_MAIN(a_raised_limit_is_all_the_programs) {
    set_limits(64, 512);
    check_runtime_works();
    struct rlimit limit;
    MUST(getrlimit(RLIMIT_NOFILE, &limit));
    CHECK(limit.rlim_cur == 64 && limit.rlim_max == 512);
    CHECK_EQ(use_up_descriptors(), 63);
    set_limits(256, 512);
    for (int fd = 64; fd < 256; fd++) CHECK_EQ(dup(STDERR_FILENO), fd);
}

TEST_ON_EACH_THREAD(accept_gives_emfile_and_keeps_the_connection) {
    int server = listener(AF_INET, 1);
    put_byte(client_of(server), 'x');
    set_limits(64, 64);
    int last = use_up_descriptors();
    CHECK_ERRNO(accept(server, NULL, NULL), EMFILE);
    MUST(close(last));
    CHECK_EQ(get_byte(MUST(accept(server, NULL, NULL))), 'x');
}

static Pair inherited;
static void wait_in_child(void) { check_waits_work(inherited); }

TEST_ON_EACH_THREAD(a_child_starts_threads_with_no_descriptor_left) {
    inherited = pipe_pair();
    set_limits(64, 64);
    use_up_descriptors();
    CHECK_EQ(wait_for(fork_child(wait_in_child)), 0);
}
