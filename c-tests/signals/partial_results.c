// What an interrupted call has to show for its work so far.
#include "handlers.h"

static void interrupt_next_wait(void) {
    handle(SIGUSR1, SA_RESTART, record);
    signal_next_wait();
}

TEST_ON_EACH_THREAD(a_write_gives_its_count) {
    static char data[1 << 20];
    Pair pair = pipe_pair();
    interrupt_next_wait();
    CHECK_EQ(write(pair.out, data, sizeof data), fcntl(pair.out, F_GETPIPE_SZ));
}

TEST_ON_EACH_THREAD(waitall_gives_what_came) {
    Pair pair = tcp_pair();
    put_byte(pair.out, 'x');
    interrupt_next_wait();
    char data[8];
    CHECK_EQ(recv(pair.in, data, sizeof data, MSG_WAITALL), 1);
}

TEST_ON_EACH_THREAD(a_sleep_gives_the_time_left) {
    struct timespec left = {0};
    interrupt_next_wait();
    CHECK_ERRNO(nanosleep(&(struct timespec){1000, 0}, &left), EINTR);
    CHECK(left.tv_sec > 900 && left.tv_sec <= 1000);
}

TEST(an_absolute_sleep_leaves_the_remainder_alone) {
    struct timespec left = {7, 7}, deadline = deadline_in(CLOCK_MONOTONIC, 1000 * 1000 * MS);
    interrupt_next_wait();
    CHECK_EQ(clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &deadline, &left), EINTR);
    CHECK(left.tv_sec == 7 && left.tv_nsec == 7);
}

TEST(select_gives_the_time_left) {
    struct timeval left = {1000, 0};
    interrupt_next_wait();
    CHECK_ERRNO(select(0, NULL, NULL, NULL, &left), EINTR);
    CHECK(left.tv_sec > 900 && left.tv_sec < 1000);
}

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void *lock(void *unused) {
    CHECK_EQ(pthread_mutex_lock(&mutex), 0);
    CHECK_EQ(caught_here, 1);
    return unused;
}

TEST(a_mutex_wait_runs_the_handler_and_goes_on) {
    handle(SIGUSR1, 0, record);
    pthread_mutex_lock(&mutex);
    pthread_t waiter = spawn(lock, NULL);
    signal_when_blocked((void *)waiter);
    await_caught_anywhere(1);
    wait_until_blocked();
    CHECK_EQ(pthread_tryjoin_np(waiter, NULL), EBUSY);
    pthread_mutex_unlock(&mutex);
    join(waiter);
}
