// An allocator that makes system calls under its lock, and aborts if it is re-entered.
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);

long allocator_calls;
static pthread_mutex_t mutex = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;

static void enter_the_kernel_locked(void) {
    if (pthread_mutex_lock(&mutex) != 0) abort();
    if (allocator_calls++ % 64 == 0) usleep(1);
    getppid();
    pthread_mutex_unlock(&mutex);
}

void *malloc(size_t size) {
    enter_the_kernel_locked();
    return __libc_malloc(size);
}

void *calloc(size_t count, size_t size) {
    enter_the_kernel_locked();
    return __libc_calloc(count, size);
}
