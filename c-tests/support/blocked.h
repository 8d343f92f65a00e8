// Leaves a libc call blocked on a thread of its own:
//
//     Blocked *reader = BLOCK(read, pair.in, &byte, 1);
//     put_byte(pair.out, 'x');
//     CHECK_EQ(finish(reader), 1);
#pragma once
#include "check.h"

typedef struct Blocked Blocked;

// Takes a function and up to seven integers or pointers. Fails the case if the call returns at once.
#define BLOCK(...) BLOCK_PADDED(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0, 0)
#define BLOCK_PADDED(function, a, b, c, d, e, f, g, ...)                                           \
    start_blocked(#function, (void (*)(void))(function),                                           \
                  (long[]){(long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f), (long)(g)})
Blocked *start_blocked(const char *name, void (*function)(void), const long arguments[7]);

// Lets every thread run until it blocks, then checks that the call has not returned.
void check_still_blocked(Blocked *call);
// Waits for the call. Gives its result, or minus errno where that is -1.
int finish(Blocked *call);
