// Each thread has its own name, by every route.
#include "callers.h"
#include "proc_files.h"
#include <sys/prctl.h>

static const char *name_of(pthread_t thread) {
    static __thread char name[16];
    CHECK_EQ(pthread_getname_np(thread, name, sizeof name), 0);
    return name;
}

static void name_self_by_id(void) {
    static __thread char name[16];
    if (name[0]) CHECK_STR(name_of(pthread_self()), name);
    snprintf(name, sizeof name, "t%d", thread_id());
    CHECK_EQ(pthread_setname_np(pthread_self(), name), 0);
}

TEST(naming_threads_keeps_them_apart_and_unbound) {
    char *process_name = text_of("/proc/self/comm");
    Crowd *crowd = gather(200, name_self_by_id);
    for (int i = 0; i < crowd->size; i++) CHECK_EQ(name_of(crowd->threads[i])[0], 't');
    check_few_kernel_threads();
    CHECK_STR(text_of("/proc/self/comm"), process_name);
    dismiss(crowd);
}

static void expect_given_name(void) { CHECK_STR(name_of(pthread_self()), "given"); }

static void *await_name(void *fd) {
    receive_byte(fd);
    expect_given_name();
    return expect_fiber(NULL);
}

TEST_ON_EACH_THREAD(another_thread_can_set_it) {
    Pair pair = pipe_pair();
    pthread_t thread = spawn(await_name, AS_POINTER(pair.in));
    CHECK_EQ(pthread_setname_np(thread, "given"), 0);
    CHECK_STR(name_of(thread), "given");
    CHECK(strcmp(name_of(pthread_self()), "given") != 0);
    put_byte(pair.out, 'x');
    join(thread);
}

TEST_ON_EACH_THREAD(threads_and_children_inherit_it) {
    MUST(prctl(PR_SET_NAME, "given"));
    dismiss(gather(4, expect_given_name));
    CHECK_EQ(wait_for(fork_child(expect_given_name)), 0);
}

TEST_ON_EACH_THREAD(proc_shows_it_cut_to_fifteen_bytes) {
    MUST(prctl(PR_SET_NAME, "0123456789abcdefgh"));
    CHECK_STR(text_of("/proc/thread-self/comm"), "0123456789abcde\n");
    CHECK_STR(text_of("/proc/self/task/%d/comm", thread_id()), "0123456789abcde\n");
    CHECK_STR(text_of("/proc/%d/task/%d/comm", getpid(), thread_id()), "0123456789abcde\n");
    CHECK(strstr(text_of("/proc/thread-self/status"), "Name:\t0123456789abcde\n"));
}

TEST_ON_EACH_THREAD(writing_to_proc_sets_it) {
    CHECK_EQ(write(MUST(open("/proc/thread-self/comm", O_WRONLY)), "given", 5), 5);
    expect_given_name();
}

TEST_ON_EACH_MAIN(the_main_threads_name_is_the_processs) {
    MUST(prctl(PR_SET_NAME, "given"));
    CHECK_STR(text_of("/proc/self/comm"), "given\n");
}

TEST(a_bad_pointer_is_refused) {
    CHECK_ERRNO(prctl(PR_SET_NAME, 8L), EFAULT);
    CHECK_ERRNO(prctl(PR_GET_NAME, 8L), EFAULT);
}
