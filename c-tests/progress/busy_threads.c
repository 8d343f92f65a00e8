// Threads that never block starve nobody.
#include "check.h"
#include <stdatomic.h>

enum { SPINNERS = 8, WRITERS = 100 };
static atomic_int arrived;
static void (*while_waiting)(void);
static int fd;

static void *wait_for_the_rest(void *unused) {
    arrived++;
    while (arrived <= SPINNERS) while_waiting();
    return unused;
}

// The caller needs a timer and a turn of its own to release the spinners.
static void spin_until_released(void (*step)(void)) {
    while_waiting = step;
    pthread_t *threads = spawn_all(SPINNERS, wait_for_the_rest);
    while (arrived < SPINNERS) sleep_ms(1);
    arrived++;
    join_all(threads, SPINNERS);
}

static void do_nothing(void) {}
static void yield(void) { CHECK_EQ(sched_yield(), 0); }
static void read_zeros(void) { CHECK_EQ(get_byte(fd), 0); }
static void poll_without_waiting(void) { CHECK_EQ(poll(&(struct pollfd){fd, POLLIN, 0}, 1, 0), 0); }
static void receive_without_waiting(void) { CHECK_ERRNO(recv(fd, &(char){0}, 1, MSG_DONTWAIT), EAGAIN); }

TEST(a_bare_spin_ends) { spin_until_released(do_nothing); }

TEST(a_yield_loop_ends) { spin_until_released(yield); }

TEST(a_loop_of_reads_that_never_block_ends) {
    fd = MUST(open("/dev/zero", O_RDONLY));
    spin_until_released(read_zeros);
}

TEST(a_loop_of_zero_timeout_polls_ends) {
    fd = tcp_pair().in;
    spin_until_released(poll_without_waiting);
}

TEST(a_loop_of_non_blocking_receives_ends) {
    fd = tcp_pair().in;
    spin_until_released(receive_without_waiting);
}

static void *write_until_all_have_arrived(void *unused) {
    if (++arrived == WRITERS) check_few_kernel_threads();
    while (arrived < WRITERS) put_byte(fd, 0);
    return unused;
}

TEST(calls_that_never_block_share_a_worker) {
    fd = MUST(open("/dev/null", O_WRONLY));
    join_all(spawn_all(WRITERS, write_until_all_have_arrived), WRITERS);
}

static pthread_spinlock_t spinlock;
static volatile int total;

static void *sleep_holding_the_spinlock(void *unused) {
    pthread_spin_lock(&spinlock);
    int before = total;
    sleep_ms(1);
    total = before + 1;
    pthread_spin_unlock(&spinlock);
    return unused;
}

TEST(a_spinlock_holder_may_sleep) {
    pthread_spin_init(&spinlock, PTHREAD_PROCESS_PRIVATE);
    join_all(spawn_all(SPINNERS, sleep_holding_the_spinlock), SPINNERS);
    CHECK_EQ(total, SPINNERS);
}

static void *wake_a_reader_then_spin(void *out) {
    wait_until_blocked();
    put_byte(AS_INT(out), 1);
    while (!arrived) {}
    return NULL;
}

TEST(descriptors_are_polled_beside_a_spinner) {
    Pair pair = tcp_pair();
    pthread_t spinner = spawn(wake_a_reader_then_spin, AS_POINTER(pair.out));
    arrived = get_byte(pair.in);
    join(spinner);
}
