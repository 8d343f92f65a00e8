// Rights to a protection key belong to the thread.
#include "../signals/handlers.h"
#include <sys/mman.h>

enum { THREADS = 100, ALL_RIGHTS = 0 };
static int key;

static void allocate_key(int rights) {
    key = pkey_alloc(0, rights);
    if (key < 0) skip("protection keys");
}

static pthread_barrier_t all_set;

static void *keep_own_rights(void *index) {
    int rights = AS_INT(index) % 3;
    CHECK_EQ(pkey_get(key), PKEY_DISABLE_ACCESS);
    MUST(pkey_set(key, rights));
    if (pthread_barrier_wait(&all_set)) check_few_kernel_threads();
    for (int round = 0; round < 10; round++) {
        round % 2 ? sched_yield() : usleep(100);
        CHECK_EQ(pkey_get(key), rights);
    }
    return expect_fiber(NULL);
}

TEST_ON_EACH_THREAD(each_thread_has_its_own) {
    allocate_key(PKEY_DISABLE_ACCESS);
    pthread_barrier_init(&all_set, NULL, THREADS);
    join_all(spawn_all(THREADS, keep_own_rights), THREADS);
    CHECK_EQ(pkey_get(key), PKEY_DISABLE_ACCESS);
}

static void *give_rights(void *unused __attribute__((unused))) { return expect_fiber(AS_POINTER(pkey_get(key))); }

TEST_ON_EACH_THREAD(a_new_thread_inherits_them) {
    allocate_key(ALL_RIGHTS);
    for (int rights = 0; rights < 3; rights++) {
        MUST(pkey_set(key, rights));
        CHECK_EQ(join(spawn(give_rights, NULL)), rights);
    }
}

static void expect_no_access(void) {
    if (key) CHECK_EQ(pkey_get(key), PKEY_DISABLE_ACCESS);
}

TEST_ON_EACH_THREAD(a_new_key_gives_earlier_threads_nothing) {
    Crowd *earlier = gather(20, expect_no_access);
    allocate_key(ALL_RIGHTS);
    sleep_ms(1);
    dismiss(earlier);
    CHECK_EQ(pkey_get(key), ALL_RIGHTS);
}

HANDLER(change_rights) {
    expect_no_access();
    MUST(pkey_set(key, PKEY_DISABLE_WRITE));
    sleep_ms(1);
    CHECK_EQ(pkey_get(key), PKEY_DISABLE_WRITE);
    caught_here++;
}

static void *signal_at_once(void *thread) { return send_to((pthread_t)thread, SIGUSR1), NULL; }

TEST_ON_EACH_THREAD(a_handler_gets_the_default_and_its_return_restores_them) {
    allocate_key(ALL_RIGHTS);
    handle(SIGUSR1, 0, change_rights);
    MUST(raise(SIGUSR1));
    CHECK(caught_here == 1 && pkey_get(key) == ALL_RIGHTS);

    pthread_t sender = signal_next_wait();
    CHECK_ERRNO(pause(), EINTR);
    CHECK(caught_here == 2 && pkey_get(key) == ALL_RIGHTS);
    join(sender);

    spawn(signal_at_once, (void *)pthread_self());
    while (caught_here < 3) {}
    CHECK_EQ(pkey_get(key), ALL_RIGHTS);
}

static char *protected_page;

static void *read_without_rights(void *fd) {
    MUST(pkey_set(key, PKEY_DISABLE_ACCESS));
    CHECK_ERRNO(read(AS_INT(fd), protected_page, 1), EFAULT);
    CHECK_ERRNO(nanosleep((struct timespec *)protected_page, NULL), EFAULT);
    return expect_fiber(NULL);
}

TEST(system_calls_have_the_callers_rights) {
    allocate_key(ALL_RIGHTS);
    protected_page = (char *)MUST(mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    MUST(pkey_mprotect(protected_page, 4096, PROT_READ | PROT_WRITE, key));
    Pair pair = pipe_pair();
    pthread_t reader = spawn(read_without_rights, AS_POINTER(pair.in));
    wait_until_blocked();
    put_byte(pair.out, 'x');
    join(reader);
    CHECK_EQ(read(pair.in, protected_page, 1), 1);
}
