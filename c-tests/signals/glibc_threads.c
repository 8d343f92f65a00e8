// The threads that glibc starts itself, also when they are the first.
#include "handlers.h"
#include <aio.h>
#include <dlfcn.h>
#include <mqueue.h>
#include <netdb.h>
#include <netinet/in.h>

static sem_t notified;

static void notify(union sigval value) {
    CHECK_EQ(value.sival_int, 42);
    sleep_ms(1);
    sem_post(&notified);
}

static struct sigevent *on_a_new_thread(void) {
    static struct sigevent event = {.sigev_notify = SIGEV_THREAD, .sigev_notify_function = notify, .sigev_value = {42}};
    sem_init(&notified, 0, 0);
    return &event;
}

static void use_timer(void) {
    timer_t timer;
    MUST(timer_create(CLOCK_MONOTONIC, on_a_new_thread(), &timer));
    MUST(timer_settime(timer, 0, &(struct itimerspec){{0, MS}, {0, MS}}, NULL));
    for (int i = 0; i < 10; i++) take(&notified);
    MUST(timer_delete(timer));
}

static void use_aio(void) {
    Pair pair = pipe_pair();
    char byte;
    struct aiocb request = {.aio_fildes = pair.in, .aio_buf = &byte, .aio_nbytes = 1, .aio_sigevent = *on_a_new_thread()};
    const struct aiocb *requests[] = {&request};
    MUST(aio_read(&request));
    CHECK_ERRNO(aio_suspend(requests, 1, &(struct timespec){0, MS}), EAGAIN);
    put_byte(pair.out, 'x');
    take(&notified);
    CHECK(aio_return(&request) == 1 && byte == 'x');
}

static void use_getaddrinfo_a(void) {
    // Before glibc 2.34 the function is in a library of its own.
    __typeof__(getaddrinfo_a) *look_up = dlsym(dlopen("libanl.so.1", RTLD_NOW), "getaddrinfo_a");
    CHECK(look_up);
    struct addrinfo numeric = {.ai_family = AF_INET, .ai_flags = AI_NUMERICHOST | AI_NUMERICSERV};
    struct gaicb request = {.ar_name = "127.0.0.1", .ar_service = "80", .ar_request = &numeric};
    CHECK_EQ(look_up(GAI_NOWAIT, &(struct gaicb *){&request}, 1, on_a_new_thread()), 0);
    take(&notified);
    CHECK_EQ(ntohl(((struct sockaddr_in *)request.ar_result->ai_addr)->sin_addr.s_addr), INADDR_LOOPBACK);
}

static void use_mq_notify(void) {
    char name[32];
    snprintf(name, sizeof name, "/eastio-test-%d", getpid());
    mqd_t queue = mq_open(name, O_CREAT | O_RDWR, 0600, NULL);
    if (queue < 0) skip("POSIX message queues");
    mq_unlink(name);
    MUST(mq_notify(queue, on_a_new_thread()));
    MUST(mq_send(queue, "x", 1, 0));
    take(&notified);
}

TEST_ON_EACH_THREAD(timer_callbacks) { use_timer(); }
TEST_ON_EACH_THREAD(aio) { use_aio(); }
TEST_ON_EACH_THREAD(getaddrinfo_a) { use_getaddrinfo_a(); }
TEST_ON_EACH_THREAD(mq_notify) { use_mq_notify(); }

static void *use_on_thread(void *use) { return ((void (*)(void))use)(), expect_fiber(NULL); }
TEST_ON_MAIN(a_timer_starts_the_first_thread) { use_timer(), join(spawn(use_on_thread, use_timer)); }
TEST_ON_MAIN(aio_starts_the_first_thread) { use_aio(), join(spawn(use_on_thread, use_aio)); }
TEST_ON_MAIN(getaddrinfo_a_starts_the_first_thread) { use_getaddrinfo_a(), join(spawn(use_on_thread, use_getaddrinfo_a)); }
TEST_ON_MAIN(mq_notify_starts_the_first_thread) { use_mq_notify(), join(spawn(use_on_thread, use_mq_notify)); }
