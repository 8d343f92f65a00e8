// A robust mutex tells its next owner that the last one died.
#include "glibc.h"
#include "kinds.h"

static void recover(pthread_mutex_t *mutex) {
    CHECK_EQ(lock(mutex), EOWNERDEAD);
    CHECK_EQ(pthread_mutex_consistent(mutex), 0);
    CHECK_EQ(unlock(mutex), 0);
}

static void check_owner_exits(int kind) {
    pthread_mutex_t *mutex = new_mutex(ROBUST | kind);
    Routine ways_to_own[] = {lock, try_lock, lock_briefly};
    for (int i = 0; i < COUNT(ways_to_own); i++) {
        CHECK_EQ(on_thread(ways_to_own[i], mutex), 0);
        recover(mutex);
    }
    check_runtime_works();
}

TEST_ON_EACH_THREAD(the_owner_exits) { check_owner_exits(0); }
TEST_ON_EACH_THREAD(the_owner_of_an_inheriting_one_exits) { check_owner_exits(INHERITING); }

// A look-up through glibc's own handle passes over every preloaded library.
static void *lock_through_glibcs_handle(void *mutex) {
    __typeof__(pthread_mutex_lock) *glibcs_lock = dlsym(glibc_handle("libpthread.so.0"), "pthread_mutex_lock");
    CHECK(glibcs_lock);
    return expect_fiber(AS_POINTER(glibcs_lock(mutex)));
}

TEST(the_owner_locked_through_glibcs_handle) {
    pthread_mutex_t *mutex = new_mutex(ROBUST);
    CHECK_EQ(on_thread(lock_through_glibcs_handle, mutex), 0);
    CHECK_EQ(try_lock(mutex), EOWNERDEAD);
}

static sem_t held;

static void *hold_until_waited_for(void *mutex) {
    CHECK_EQ(lock(mutex), 0);
    sem_post(&held);
    wait_until_blocked();
    return expect_fiber(NULL);
}

TEST_ON_EACH_THREAD(a_waiter_wakes_when_the_owner_exits) {
    pthread_mutex_t *mutex = new_mutex(ROBUST);
    sem_init(&held, 0, 0);
    pthread_t owner = spawn(hold_until_waited_for, mutex);
    take(&held);
    recover(mutex);
    join(owner);
}

static void *hold_for_ever(void *mutex) {
    CHECK_EQ(lock(mutex), 0);
    return block_for_ever(NULL);
}

TEST(the_owner_is_cancelled) {
    pthread_mutex_t *mutex = new_mutex(ROBUST);
    pthread_t owner = spawn(hold_for_ever, mutex);
    pthread_cancel(owner);
    join(owner);
    recover(mutex);
}

TEST_ON_EACH_THREAD(the_owners_process_is_killed) {
    pthread_mutex_t *mutex = new_mutex(ROBUST | SHARED);
    pid_t child = in_process(hold_for_ever, mutex);
    wait_until_process_blocked(child);
    CHECK_EQ(try_lock(mutex), EBUSY);
    MUST(kill(child, SIGKILL));
    recover(mutex);
}

TEST(unlocking_without_recovery_ruins_it) {
    pthread_mutex_t *mutex = new_mutex(ROBUST);
    on_thread(lock, mutex);
    CHECK_EQ(lock(mutex), EOWNERDEAD);
    CHECK_EQ(unlock(mutex), 0);
    CHECK_EQ(on_thread(lock, mutex), ENOTRECOVERABLE);
}

static void *recover_and_exit(void *mutex) {
    recover(mutex);
    exit(EXIT_SUCCESS);
}

TEST_ON_EACH_MAIN(the_main_thread_exits_holding_it) {
    pthread_mutex_t *mutex = new_mutex(ROBUST);
    CHECK_EQ(lock(mutex), 0);
    make_main_busy();
    spawn(recover_and_exit, mutex);
    pthread_exit(NULL);
}

static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;

static void *signal_and_die(void *mutex) {
    CHECK_EQ(lock(mutex), 0);
    pthread_cond_signal(&condition);
    return NULL;
}

TEST_ON_EACH_THREAD(a_condition_wait_reports_the_death) {
    pthread_mutex_t *mutex = new_mutex(ROBUST);
    CHECK_EQ(lock(mutex), 0);
    pthread_t owner = spawn(signal_and_die, mutex);
    CHECK_EQ(pthread_cond_wait(&condition, mutex), EOWNERDEAD);
    join(owner);
}

TEST_ON_EACH_THREAD(an_ordinary_mutex_stays_owned_meanwhile) {
    pthread_mutex_t *checked = new_mutex(CHECKED), *robust = new_mutex(ROBUST);
    pid_t id = thread_id();
    CHECK_EQ(lock(checked), 0);
    CHECK_EQ(lock(robust), 0);
    CHECK_EQ(thread_id(), id);
    CHECK_EQ(lock(checked), EDEADLK);
    CHECK_EQ(unlock(checked), 0);
    CHECK_EQ(unlock(robust), 0);
}
