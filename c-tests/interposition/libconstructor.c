// A library that starts and joins a thread while it is being loaded.
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

long constructor_thread_id = -1;

static void *record_id(void *unused) {
    constructor_thread_id = syscall(SYS_gettid);
    return unused;
}

__attribute__((constructor)) static void run_a_thread(void) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, record_id, NULL) == 0) pthread_join(thread, NULL);
}
