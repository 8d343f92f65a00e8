// System calls that do not pass through glibc.
#pragma once
#include "../identity/callers.h"
#include <dlfcn.h>
#include <sys/prctl.h>

static inline long inline_call(long number, long first, long second, long third, long fourth) {
    register long r10 __asm__("r10") = fourth;
    __asm__ volatile("syscall" : "+a"(number) : "D"(first), "S"(second), "d"(third), "r"(r10) : "rcx", "r11", "memory");
    return number;
}

static inline void *load(const char *name) {
    void *library = dlopen(sibling_path(name), RTLD_NOW);
    if (!library) FAIL("%s", dlerror());
    return library;
}

static inline bool has_user_dispatch(void) {
    enum { SET_SYSCALL_USER_DISPATCH = 59 };
    return prctl(SET_SYSCALL_USER_DISPATCH, 0L, 0L, 0L, 0L) == 0;
}
