// What glibc keeps for each thread stays with it across blocking calls.
#include "check.h"
#include <dlfcn.h>
#include <locale.h>
#include <stdatomic.h>

enum { THREADS = 64, KEY_THREADS = 1000 };
static pthread_barrier_t barrier;
static __thread int local = 42;
static int *(*counter_address)(void);
static void *addresses[THREADS][3];
// Called through a volatile, or the compiler would assume what is being tested.
static int *(*volatile errno_address)(void) = __errno_location;
__attribute__((noipa)) static int *local_address(void) { return &local; }

static void *keep_own_values(void *argument) {
    int index = AS_INT(argument);
    void **mine = addresses[index];
    CHECK_EQ(local, 42);
    CHECK_EQ(*counter_address(), 7);
    mine[0] = &errno, mine[1] = &local, mine[2] = counter_address();
    local = *counter_address() = index;
    pid_t id = thread_id();
    for (int round = 0; round < 20; round++) {
        errno = 1000 + index;
        usleep(100);
        sched_yield();
        CHECK_EQ(*errno_address(), 1000 + index);
        pthread_barrier_wait(&barrier);
        CHECK(mine[0] == errno_address() && mine[1] == local_address() && mine[2] == counter_address());
        CHECK(*local_address() == index && *counter_address() == index);
        CHECK_EQ(thread_id(), id);
    }
    for (int other = 0; other < index; other++)
        for (int kind = 0; kind < 3; kind++) CHECK(addresses[other][kind] != mine[kind]);
    return NULL;
}

TEST(errno_and_thread_locals_are_stable_and_distinct) {
    void *library = dlopen(sibling_path("libcounter.so"), RTLD_NOW);
    CHECK(library);
    counter_address = dlsym(library, "counter_address");
    pthread_barrier_init(&barrier, NULL, THREADS);
    // The second round gets reused stacks, whose thread-locals must start afresh.
    for (int round = 0; round < 2; round++) join_all(spawn_all(THREADS, keep_own_values), THREADS);
}

static pthread_key_t key;
static atomic_int destroyed[KEY_THREADS];

static void count_destruction(void *slot) { ++*(atomic_int *)slot; }

static void *keep_own_key(void *index) {
    CHECK(pthread_getspecific(key) == NULL);
    pthread_setspecific(key, &destroyed[AS_INT(index)]);
    pthread_barrier_wait(&barrier);
    CHECK(pthread_getspecific(key) == &destroyed[AS_INT(index)]);
    return NULL;
}

TEST(each_key_destructor_runs_once) {
    CHECK_EQ(pthread_key_create(&key, count_destruction), 0);
    pthread_barrier_init(&barrier, NULL, KEY_THREADS);
    join_all(spawn_all(KEY_THREADS, keep_own_key), KEY_THREADS);
    for (int i = 0; i < KEY_THREADS; i++) CHECK_EQ(destroyed[i], 1);
}

static void *keep_own_locale(void *unused) {
    CHECK(uselocale(NULL) == LC_GLOBAL_LOCALE);
    locale_t mine = duplocale(LC_GLOBAL_LOCALE);
    uselocale(mine);
    pthread_barrier_wait(&barrier);
    CHECK(uselocale(LC_GLOBAL_LOCALE) == mine);
    return unused;
}

TEST(locales_are_per_thread) {
    pthread_barrier_init(&barrier, NULL, THREADS);
    join_all(spawn_all(THREADS, keep_own_locale), THREADS);
}
