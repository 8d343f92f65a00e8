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

enum { ALLOWED = 16, ATTEMPTS = 10 };
static pthread_barrier_t all_started;
static sem_t bound, may_end, ended;

static void *bind_and_stay(void *barrier) {
    if (barrier) pthread_barrier_wait(barrier);
    bind_to_kernel_thread();
    sem_post(&bound);
    take(&may_end);
    sem_post(&ended);
    return NULL;
}

// The limit leaves no kernel thread for anything but the program's own threads.
static void bind_every_allowed_thread(void) {
    if (!take_unused_user_id()) skip("the right to change user");
    MUST(setrlimit(RLIMIT_NPROC, &(struct rlimit){ALLOWED + 1, ALLOWED + 1}));
    pthread_barrier_init(&all_started, NULL, ALLOWED);
    start_runtime();
    // A kernel thread still counts for a moment after it has been joined.
    pthread_t thread;
    for (int i = 0; i < ALLOWED; i++) AWAIT(pthread_create(&thread, NULL, bind_and_stay, &all_started) == 0);
    for (int i = 0; i < ALLOWED; i++) take(&bound);
}

static void replace_threads_one_by_one(void) {
    bind_every_allowed_thread();
    for (int i = 0; i < ALLOWED; i++) {
        sem_post(&may_end);
        take(&ended);
        pthread_t thread;
        AWAIT(pthread_create(&thread, NULL, bind_and_stay, NULL) == 0);
        take(&bound);
    }
}

// Which thread gets which kernel thread is a race, so it is run in several processes.
static void check_in_new_processes(void (*body)(void)) {
    sem_init(&bound, 0, 0), sem_init(&may_end, 0, 0), sem_init(&ended, 0, 0);
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        int status = wait_for(fork_child(body));
        if (status != 0) exit(status);
    }
}

TEST_ON_MAIN(every_thread_can_bind_at_an_exact_limit) { check_in_new_processes(bind_every_allowed_thread); }
TEST_ON_MAIN(an_ended_thread_makes_room_at_an_exact_limit) { check_in_new_processes(replace_threads_one_by_one); }
