// Every pthread attribute takes effect, and reads back.
#include "check.h"
#include <semaphore.h>

static pthread_attr_t wanted, seen;
static cpu_set_t seen_cpus;
static sigset_t seen_mask;
static int seen_policy, seen_cpu;
static sem_t reported;

static void *report(void *unused) {
    CHECK_EQ(pthread_getattr_np(pthread_self(), &seen), 0);
    MUST(sched_getaffinity(0, sizeof seen_cpus, &seen_cpus));
    pthread_sigmask(SIG_BLOCK, NULL, &seen_mask);
    seen_policy = sched_getscheduler(0);
    seen_cpu = sched_getcpu();
    sem_post(&reported);
    return unused;
}

__attribute__((constructor)) static void prepare(void) {
    pthread_attr_init(&wanted);
    sem_init(&reported, 0, 0);
}

static int create_and_report(const pthread_attr_t *attributes) {
    pthread_t thread;
    int error = pthread_create(&thread, attributes, report, NULL);
    if (!error) MUST(sem_wait(&reported));
    return error;
}

#define SEEN(type, getter) ({ type value; CHECK_EQ(getter(&seen, &value), 0); value; })

TEST(detach_state_and_scope) {
    CHECK_EQ(create_and_report(&wanted), 0);
    CHECK_EQ(SEEN(int, pthread_attr_getdetachstate), PTHREAD_CREATE_JOINABLE);
    pthread_attr_setdetachstate(&wanted, PTHREAD_CREATE_DETACHED);
    CHECK_EQ(create_and_report(&wanted), 0);
    CHECK_EQ(SEEN(int, pthread_attr_getdetachstate), PTHREAD_CREATE_DETACHED);
    CHECK_EQ(SEEN(int, pthread_attr_getscope), PTHREAD_SCOPE_SYSTEM);
}

TEST(stack_and_guard_sizes) {
    for (size_t size = 64 << 10, guard = 0; size <= 64 << 20; size *= 4, guard = guard * 2 + 4096) {
        pthread_attr_setstacksize(&wanted, size);
        pthread_attr_setguardsize(&wanted, guard);
        CHECK_EQ(create_and_report(&wanted), 0);
        size_t extra = SEEN(size_t, pthread_attr_getstacksize) - size;
        CHECK(extra == 0 || extra == 4096); // Old glibc adds a page against cache aliasing.
        CHECK_EQ(SEEN(size_t, pthread_attr_getguardsize), guard);
    }
}

TEST(process_defaults) {
    pthread_attr_setstacksize(&wanted, 512 << 10);
    CHECK_EQ(pthread_setattr_default_np(&wanted), 0);
    CHECK_EQ(create_and_report(NULL), 0);
    CHECK_EQ(SEEN(size_t, pthread_attr_getstacksize), 512 << 10);
}

TEST(an_impossible_stack_is_refused) {
    pthread_attr_setstacksize(&wanted, 1UL << 50);
    CHECK_EQ(create_and_report(&wanted), EAGAIN);
    CHECK_EQ(create_and_report(NULL), 0);
}

TEST(affinity) {
    cpu_set_t all, one = {0};
    MUST(sched_getaffinity(0, sizeof all, &all));
    int cpu = sched_getcpu();
    CPU_SET(cpu, &one);
    pthread_attr_setaffinity_np(&wanted, sizeof one, &one);
    CHECK_EQ(create_and_report(&wanted), 0);
    CHECK(CPU_EQUAL(&seen_cpus, &one));
    CHECK_EQ(seen_cpu, cpu);
    CHECK_EQ(create_and_report(NULL), 0);
    CHECK(CPU_EQUAL(&seen_cpus, &all));
}

TEST(affinity_to_a_missing_cpu_is_refused) {
    cpu_set_t missing = {0};
    CPU_SET(CPU_SETSIZE - 1, &missing);
    pthread_attr_setaffinity_np(&wanted, sizeof missing, &missing);
    CHECK_EQ(create_and_report(&wanted), EINVAL);
    CHECK_EQ(create_and_report(NULL), 0);
}

TEST(explicit_scheduling) {
    int inherited = sched_getscheduler(0);
    pthread_attr_setschedpolicy(&wanted, SCHED_RR);
    pthread_attr_setschedparam(&wanted, &(struct sched_param){1});
    CHECK_EQ(create_and_report(&wanted), 0);
    CHECK_EQ(seen_policy, inherited);
    pthread_attr_setinheritsched(&wanted, PTHREAD_EXPLICIT_SCHED);
    int error = create_and_report(&wanted);
    if (error == EPERM) skip("the right to real-time scheduling");
    CHECK_EQ(error, 0);
    CHECK_EQ(seen_policy, SCHED_RR);
    CHECK_EQ(create_and_report(NULL), 0);
    CHECK_EQ(seen_policy, inherited);
}

TEST(signal_mask) {
#if __GLIBC_PREREQ(2, 32)
    sigset_t mask;
    sigemptyset(&mask);
    sigaddset(&mask, SIGUSR1);
    pthread_attr_setsigmask_np(&wanted, &mask);
    CHECK_EQ(create_and_report(&wanted), 0);
    CHECK(sigismember(&seen_mask, SIGUSR1) && !sigismember(&seen_mask, SIGUSR2));
#else
    skip("glibc 2.32");
#endif
}
