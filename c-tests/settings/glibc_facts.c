// A glibc that differs from what the library believes of it gets kernel threads, and one line says how.
#include "../locks/kinds.h"
#include "glibc.h"
#include "probe.h"
#include <link.h>

// These functions stand in front of glibc's, and act as another glibc's might while `difference` says so.
static enum { NONE, ROBUST_IS_UNMARKED, SHARED_IS_UNMARKED, ID_IS_ELSEWHERE, SIGNAL_IS_UNUSED } difference;
#define NEXT(function) ((__typeof__(function) *)dlsym(RTLD_NEXT, #function))

int pthread_mutexattr_setrobust(pthread_mutexattr_t *attributes, int robustness) {
    return difference == ROBUST_IS_UNMARKED ? 0 : NEXT(pthread_mutexattr_setrobust)(attributes, robustness);
}

int pthread_rwlockattr_setpshared(pthread_rwlockattr_t *attributes, int sharing) {
    return difference == SHARED_IS_UNMARKED ? 0 : NEXT(pthread_rwlockattr_setpshared)(attributes, sharing);
}

int pthread_mutex_unlock(pthread_mutex_t *mutex) {
    int error = NEXT(pthread_mutex_unlock)(mutex);
    return difference == ID_IS_ELSEWHERE && error == EPERM ? 0 : error;
}

enum { SETXID_SIGNAL = 33, KERNEL_SET_SIZE = 8 };
static long setxid_action[4];

// glibc may set the handler as late as in pthread_create, and the library calls this after its trial of that.
int pthread_attr_destroy(pthread_attr_t *attributes) {
    if (difference == SIGNAL_IS_UNUSED)
        MUST(syscall(SYS_rt_sigaction, SETXID_SIGNAL, (long[4]){(long)SIG_DFL}, setxid_action, KERNEL_SET_SIZE));
    return NEXT(pthread_attr_destroy)(attributes);
}

static pthread_mutex_t counter_lock = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static int counter;

static void count_under_lock(void) {
    CHECK_EQ(lock(&counter_lock), 0);
    int seen = counter;
    usleep(10);
    counter = seen + 1;
    CHECK_EQ(unlock(&counter_lock), 0);
}

// The refusal comes after glibc has been patched for a trial, and must leave no trace.
static void use_threads_and_locks(void) {
    Crowd *crowd = gather(10, count_under_lock);
    MUST(setuid(getuid()));
    dismiss(crowd);
    CHECK_EQ(counter, 20);
    pthread_mutex_t *robust = new_mutex(ROBUST);
    CHECK_EQ(on_thread(lock, robust), 0);
    CHECK_EQ(lock(robust), EOWNERDEAD);
    run_threads(NULL);
}

static void start_with_difference(int wanted) {
    difference = wanted;
    join(spawn(do_nothing, NULL));
    difference = NONE;
    if (setxid_action[0]) MUST(syscall(SYS_rt_sigaction, SETXID_SIGNAL, setxid_action, NULL, KERNEL_SET_SIZE));
    use_threads_and_locks();
}

static void *in_glibc(const char *name) {
    void *address = dlsym(glibc_handle("libpthread.so.0"), name);
    CHECK(address);
    return address;
}

// For a byte among glibc's code or constants.
static void overwrite(const char *byte, char value) {
    void *page = (void *)((uintptr_t)byte & -4096);
    if (mprotect(page, 4096, PROT_READ | PROT_WRITE | PROT_EXEC) != 0) skip("the right to change code");
    *(volatile char *)byte = value;
    MUST(mprotect(page, 4096, PROT_READ | PROT_EXEC));
}

static void start_without_symbol(const char *name) {
    __typeof__(pthread_create) *create = dlsym(RTLD_DEFAULT, "pthread_create");
    Dl_info symbol;
    CHECK(dladdr(in_glibc(name), &symbol));
    CHECK_STR(symbol.dli_sname, name);
    overwrite(symbol.dli_sname, '?');
    pthread_t thread;
    CHECK_EQ(create(&thread, NULL, do_nothing, NULL), 0);
    overwrite(symbol.dli_sname, name[0]);
    join(thread);
    use_threads_and_locks();
}

// Threads work as well without CLONE_SYSVSEM. Gives the number of changes, in the segment that holds `function`.
static int change_clone_flags(struct dl_phdr_info *object, size_t size __attribute__((unused)), void *function) {
    const uint32_t flags = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SYSVSEM | CLONE_SIGHAND | CLONE_THREAD |
                           CLONE_SETTLS | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID;
    int changes = 0;
    for (const ElfW(Phdr) *segment = object->dlpi_phdr; segment < object->dlpi_phdr + object->dlpi_phnum; segment++) {
        char *next = (char *)object->dlpi_addr + segment->p_vaddr, *end = next + segment->p_filesz;
        if (segment->p_type != PT_LOAD || (char *)function < next || (char *)function >= end) continue;
        for (; (next = memmem(next, end - next, &flags, sizeof flags)); changes++)
            overwrite(next + 2, (flags & ~CLONE_SYSVSEM) >> 16);
    }
    return changes;
}

static void start_with_other_clone_flags(void) {
    if (!dl_iterate_phdr(change_clone_flags, in_glibc("pthread_create"))) skip("clone's flags among glibc's code");
    use_threads_and_locks();
}

#define TEST_FACT(name, falsify, words)                                                            \
    HELPER(with_##name) { falsify; }                                                               \
    TEST_ON_MAIN(name) { check_fact_is_named("with_" #name, words "\n"); }

static void check_fact_is_named(const char *helper, const char *words) {
    static const char start[] = "eastio: running on kernel threads: this glibc differs from the known ones in ";
    Probe result = probe(helper, NULL);
    check_native_with_one_line(&result, start);
    if (on_fibers()) CHECK_STR(result.output.err + strlen(start), words);
}

TEST_FACT(other_clone_flags, start_with_other_clone_flags(), "how it starts a thread")
TEST_FACT(the_id_elsewhere, start_with_difference(ID_IS_ELSEWHERE), "where it keeps a thread's id")
TEST_FACT(other_mutex_kinds, start_with_difference(ROBUST_IS_UNMARKED), "how it marks the kinds of mutex")
TEST_FACT(other_shared_rwlocks, start_with_difference(SHARED_IS_UNMARKED), "how it marks a process-shared rwlock")
TEST_FACT(another_setxid_signal, start_with_difference(SIGNAL_IS_UNUSED), "which signal it keeps for setuid")
TEST_FACT(no_syscall_symbol, start_without_symbol("syscall"), "where syscall is")
TEST_FACT(no_pthread_create_symbol, start_without_symbol("pthread_create"), "where pthread_create is")

HELPER(with_no_difference) { start_with_difference(NONE); }

TEST_ON_MAIN(the_stand_ins_alone_change_nothing) {
    Probe result = probe("with_no_difference", NULL);
    CHECK_EQ(result.fiber, on_fibers());
    CHECK_STR(result.output.err, "");
}
