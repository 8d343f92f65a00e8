// futex(2), which glibc does not wrap.
#pragma once
#include "check.h"
#include <linux/futex.h>

static inline long futex(void *word, int operation, int value, const void *timeout, void *other, int third) {
    return syscall(SYS_futex, word, operation, value, timeout, other, third);
}

static inline long futex_wait(void *word, int value) { return futex(word, FUTEX_WAIT_PRIVATE, value, NULL, NULL, 0); }

static inline long futex_wake(void *word, int count) { return futex(word, FUTEX_WAKE_PRIVATE, count, NULL, NULL, 0); }
