// RLIMIT_NPROC may refuse a thread, but never strands one that was created.
#include "../identity/callers.h"
#include <sys/resource.h>

static void forbid_kernel_threads(void) {
    if (geteuid() == 0 && setuid(4242) < 0) skip("a user to whom the limit applies");
    MUST(setrlimit(RLIMIT_NPROC, &(struct rlimit){0, 0}));
}

static void check_refused_or_run(void) {
    forbid_kernel_threads();
    CHECK_ERRNO(fork(), EAGAIN);
    Pair pair = pipe_pair();
    pthread_t thread;
    int error = pthread_create(&thread, NULL, receive_byte, AS_POINTER(pair.in));
    put_byte(pair.out, 'x');
    if (error) CHECK_EQ(error, EAGAIN);
    else CHECK_EQ(join(thread), 'x');
}

TEST_ON_MAIN(the_first_thread_is_refused_or_runs) { check_refused_or_run(); }
TEST_ON_EACH_THREAD(a_later_thread_is_refused_or_runs) { check_refused_or_run(); }

static void sleep_briefly(void) { sleep_ms(1); }

TEST_ON_EACH_THREAD(existing_threads_go_on) {
    Crowd *crowd = gather(100, sleep_briefly);
    forbid_kernel_threads();
    dismiss(crowd);
}
