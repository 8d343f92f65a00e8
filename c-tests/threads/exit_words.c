// When a thread ends, the word that it named with set_tid_address is cleared and one waiter is woken.
#include "../locks/kinds.h"
#include "blocked.h"
#include "futex.h"
#include <sys/prctl.h>

// Not a thread's id. From glibc 2.43 on, the word of a join holds a small number like it.
enum { VALUE = 2 };
static int *word;
static sem_t named, may_end;

static long wait_on_word(void) { return futex(word, FUTEX_WAIT, VALUE, NULL, NULL, 0); }

static void name_word(void) {
    word = NEW_SHARED(int);
    *word = VALUE;
    CHECK_EQ(syscall(SYS_set_tid_address, word), thread_id());
}

static void *name_word_and_end(void *binds) {
    if (binds) bind_to_kernel_thread();
    name_word();
    sem_post(&named);
    take(&may_end);
    return expect_fiber(NULL);
}

static void start_owner(bool binds) {
    sem_init(&named, 0, 0), sem_init(&may_end, 0, 0);
    spawn(name_word_and_end, AS_POINTER(binds));
    take(&named);
}

#define TEST_EACH_OWNER(name)                                                                      \
    static void body_##name(void);                                                                 \
    TEST(name) { start_owner(false), body_##name(); }                                              \
    TEST(name##_by_a_bound_thread) { start_owner(true), body_##name(); }                           \
    static void body_##name(void)

TEST_EACH_OWNER(a_thread_is_woken) {
    Blocked *waiter = BLOCK(wait_on_word);
    sem_post(&may_end);
    CHECK_EQ(finish(waiter), 0);
    CHECK_EQ(*word, 0);
}

static void expect_wake(void) { CHECK_EQ(wait_on_word(), 0); }

TEST_EACH_OWNER(another_process_is_woken) {
    pid_t child = fork_child(expect_wake);
    wait_until_process_blocked(child);
    sem_post(&may_end);
    CHECK_EQ(wait_for(child), 0);
}

static atomic_int woken;
static long count_wake(void) { return expect_wake(), ++woken; }

TEST_EACH_OWNER(one_of_several_is_woken) {
    Blocked *waiters[] = {BLOCK(count_wake), BLOCK(count_wake), BLOCK(count_wake)};
    sem_post(&may_end);
    AWAIT(woken > 0);
    CHECK_EQ(futex(word, FUTEX_WAKE, 10, NULL, NULL, 0), COUNT(waiters) - 1);
    for (int i = 0; i < COUNT(waiters); i++) finish(waiters[i]);
}

static void *outlive_main(void *unused __attribute__((unused))) {
    expect_wake();
    CHECK_EQ(*word, 0);
    exit(EXIT_SUCCESS);
}

TEST_ON_EACH_MAIN(a_thread_is_woken_by_an_exit) {
    name_word();
    spawn(outlive_main, NULL);
    wait_until_blocked();
    pthread_exit(NULL);
}

static void *show_glibcs_word(void *unused) {
    if (prctl(PR_GET_TID_ADDRESS, &word) != 0) skip("PR_GET_TID_ADDRESS");
    sem_post(&named);
    take(&may_end);
    return expect_fiber(unused);
}

static pthread_t start_joinable_owner(void) {
    sem_init(&named, 0, 0), sem_init(&may_end, 0, 0);
    pthread_t owner = spawn(show_glibcs_word, NULL);
    take(&named);
    return owner;
}

TEST(a_plain_wait_on_glibcs_word_is_woken) {
    pthread_t owner = start_joinable_owner();
    Blocked *waiter = BLOCK(futex, word, FUTEX_WAIT, *word, NULL, NULL, 0);
    sem_post(&may_end);
    CHECK_EQ(finish(waiter), 0);
    join(owner);
}

TEST(a_wake_reaches_a_joiner_which_then_waits_again) {
    pthread_t owner = start_joinable_owner();
    Blocked *joiner = BLOCK(pthread_join, owner, NULL);
    CHECK_EQ(futex(word, FUTEX_WAKE, 10, NULL, NULL, 0), 1);
    check_still_blocked(joiner);
    sem_post(&may_end);
    CHECK_EQ(finish(joiner), 0);
}
