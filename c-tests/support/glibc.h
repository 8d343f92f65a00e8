// glibc's own definitions, past every preloaded library.
#pragma once
#include "check.h"
#include <dlfcn.h>

// A handle for a part of glibc, such as "libpthread.so.0". From 2.34 on it is empty, and may not be installed.
static inline void *glibc_handle(const char *part) {
    void *handle = dlopen(part, RTLD_NOW) ?: dlopen("libc.so.6", RTLD_NOW);
    CHECK(handle);
    return handle;
}
