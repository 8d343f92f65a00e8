// Calls that block inside the kernel stall no other thread, and their kernel threads retire.
#include "../signals/blocking_calls.h"

enum { CALLERS = 80 };
static int shared; // What the callers wait on.

static void *call_flock(void *unused) { return MUST(flock(shared, LOCK_SH)), unused; }
static void *call_record_lock(void *unused) { return MUST(fcntl(shared, F_SETLKW, &whole_file)), unused; }
static void *call_open(void *unused) { return MUST(open(fifo_path, O_RDONLY)), unused; }
static void *call_waitid(void *unused) { return MUST(waitid(P_PID, shared, NULL, WEXITED | WNOWAIT)), unused; }
static void *call_semop(void *unused) { return MUST(semop(shared, &(struct sembuf){.sem_op = -1}, 1)), unused; }
static void *call_msgrcv(void *unused) { return MUST(msgrcv(shared, buffer, 1, 0, 0)), unused; }
static void *call_mq_receive(void *unused) { return MUST(mq_receive(shared, buffer, 8, NULL)), unused; }

static void *tick(void *unused) {
    for (int i = 0; i < 10; i++) sleep_ms(1);
    return expect_fiber(unused);
}

static pthread_t *block_in(Routine call) {
    pthread_t *callers = spawn_all(CALLERS, call);
    wait_until_blocked();
    join_all(spawn_all(100, tick), 100);
    for (int i = 0; i < CALLERS; i++) CHECK_EQ(pthread_tryjoin_np(callers[i], NULL), EBUSY);
    return callers;
}

static void check_file_lock(Routine call) {
    shared = locked_file();
    pthread_t *callers = block_in(call);
    MUST(close(lock_holder));
    join_all(callers, CALLERS);
}

TEST(flock) { check_file_lock(call_flock); }
TEST(record_locks) { check_file_lock(call_record_lock); }

TEST(opening_a_fifo) {
    lonely_fifo();
    pthread_t *callers = block_in(call_open);
    MUST(open(fifo_path, O_WRONLY));
    join_all(callers, CALLERS);
}

TEST(system_v_semaphores) {
    shared = system_v_semaphore();
    pthread_t *callers = block_in(call_semop);
    MUST(semop(shared, &(struct sembuf){.sem_op = CALLERS}, 1));
    join_all(callers, CALLERS);
}

TEST(system_v_messages) {
    shared = system_v_queue();
    pthread_t *callers = block_in(call_msgrcv);
    for (int i = 0; i < CALLERS; i++) MUST(msgsnd(shared, &(long){1}, 0, 0));
    join_all(callers, CALLERS);
}

TEST(posix_messages) {
    shared = posix_queue();
    pthread_t *callers = block_in(call_mq_receive);
    for (int i = 0; i < CALLERS; i++) MUST(mq_send(shared, "x", 1, 0));
    join_all(callers, CALLERS);
}

TEST_ON_EACH_THREAD(waits_for_children_leave_no_spare_threads) {
    shared = fork_child(sleep_for_ever);
    pthread_t *callers = block_in(call_waitid);
    MUST(kill(shared, SIGKILL));
    join_all(callers, CALLERS);
    int64_t deadline = now_ns() + 30000 * MS;
    for (; kernel_thread_count() > 16; sleep_ms(10)) CHECK(now_ns() < deadline);
    check_runtime_works();
}

static void *write_sync_and_read(void *index) {
    enum { SIZE = 1 << 20 };
    char *data = memset(malloc(SIZE), AS_INT(index), SIZE), *copy = malloc(SIZE);
    int fd = temporary_file();
    CHECK_EQ(write(fd, data, SIZE), SIZE);
    MUST(AS_INT(index) % 2 ? fsync(fd) : fdatasync(fd));
    posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED); // The read must now go to the disk.
    MUST(lseek(fd, 0, SEEK_SET));
    CHECK_EQ(read(fd, copy, SIZE), SIZE);
    CHECK(memcmp(data, copy, SIZE) == 0);
    return expect_fiber(NULL);
}

TEST(files_are_synced_and_read_whole) { join_all(spawn_all(8, write_sync_and_read), 8); }
