// Threads with stacks of a chosen shape, and what is known of their memory.
#pragma once
#include "check.h"
#include <gnu/libc-version.h>
#include <sys/mman.h>
#include <sys/uio.h>

enum { PAGE = 4096, KIB = 1 << 10, MIB = 1 << 20 };
typedef struct { char *low; size_t size; } Stack;

static inline Stack own_stack(void) {
    pthread_attr_t attributes;
    void *low;
    size_t size;
    CHECK_EQ(pthread_getattr_np(pthread_self(), &attributes), 0);
    pthread_attr_getstack(&attributes, &low, &size);
    pthread_attr_destroy(&attributes);
    char *here = __builtin_frame_address(0);
    CHECK(here > (char *)low && here < (char *)low + size);
    return (Stack){low, size};
}

// Sets the shape of the stacks that later threads get.
static inline void use_stacks(size_t size, size_t guard) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    CHECK_EQ(pthread_attr_setstacksize(&attributes, size), 0);
    CHECK_EQ(pthread_attr_setguardsize(&attributes, guard), 0);
    CHECK_EQ(pthread_setattr_default_np(&attributes), 0);
}

static inline bool has_guard_regions(void) {
    enum { GUARD_INSTALL = 102 };
    void *page = (void *)MUST(mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    bool has_them = madvise(page, PAGE, GUARD_INSTALL) == 0;
    MUST(munmap(page, PAGE));
    return has_them;
}

// From 2.42 on, glibc gives kernel threads guard regions where it can.
static inline void require_guards_that_are_mappings(void) {
    if (!on_fibers() && strverscmp(gnu_get_libc_version(), "2.42") >= 0 && has_guard_regions())
        skip("a glibc whose guards are mappings");
}

static inline bool is_readable(const void *address) {
    char byte;
    ssize_t copied = process_vm_readv(getpid(), &(struct iovec){&byte, 1}, 1, &(struct iovec){(void *)address, 1}, 1, 0);
    if (copied < 0 && errno != EFAULT) skip("process_vm_readv");
    return copied == 1;
}
