// A ticker keeps running while more threads than workers sit in calls that cannot park.
#include "blocked.h"
#include <stdatomic.h>
#include <sys/file.h>
#include <sys/stat.h>

enum { SLEEPERS = 6 };
static Blocked *calls[SLEEPERS];

static void tick(void) {
    for (int i = 0; i < 20; i++) sleep_ms(1);
}

TEST(opening_a_fifo) {
    char directory[] = "/tmp/eastio-test-XXXXXX";
    CHECK(mkdtemp(directory));
    MUST(chdir(directory));
    MUST(mkfifo("fifo", 0600));
    for (int i = 0; i < SLEEPERS; i++) calls[i] = BLOCK(open, "fifo", O_RDONLY);
    tick();
    MUST(open("fifo", O_WRONLY));
    for (int i = 0; i < SLEEPERS; i++) MUST(finish(calls[i]));
    unlink("fifo");
    rmdir(directory);
}

TEST(flock) {
    int holder = temporary_file();
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", holder);
    MUST(flock(holder, LOCK_EX));
    for (int i = 0; i < SLEEPERS; i++) calls[i] = BLOCK(flock, MUST(open(path, O_RDONLY)), LOCK_SH);
    tick();
    MUST(flock(holder, LOCK_UN));
    for (int i = 0; i < SLEEPERS; i++) CHECK_EQ(finish(calls[i]), 0);
}

static Pair release;

static void await_release(void) { get_byte(release.in); }

TEST(waitpid) {
    release = pipe_pair();
    for (int i = 0; i < SLEEPERS; i++) calls[i] = BLOCK(wait_for, fork_child(await_release));
    tick();
    for (int i = 0; i < SLEEPERS; i++) put_byte(release.out, 0);
    for (int i = 0; i < SLEEPERS; i++) CHECK_EQ(finish(calls[i]), 0);
}

static atomic_bool ticking = true;

static void *sync_repeatedly(void *unused) {
    int fd = temporary_file();
    do {
        CHECK_EQ(pwrite(fd, "x", 1, 0), 1);
        MUST(fsync(fd));
    } while (ticking);
    return unused;
}

TEST(fsync) {
    pthread_t *threads = spawn_all(SLEEPERS, sync_repeatedly);
    tick();
    ticking = false;
    join_all(threads, SLEEPERS);
}
