// A libc call that is blocked on another thread.
#include "blocked.h"
#include <stdatomic.h>

struct Blocked {
    const char *name;
    // The x86-64 ABI passes every integer and pointer alike, and ignores spare arguments.
    int (*function)(long, ...);
    long arguments[7];
    pthread_t thread;
    atomic_bool started, returned;
};

static void *make_call(void *blocked) {
    Blocked *call = blocked;
    const long *a = call->arguments;
    call->started = true;
    int result = call->function(a[0], a[1], a[2], a[3], a[4], a[5], a[6]);
    call->returned = true;
    return AS_POINTER(result == -1 ? -errno : result);
}

Blocked *start_blocked(const char *name, void (*function)(void), const long arguments[7]) {
    Blocked *call = calloc(1, sizeof *call);
    call->name = name;
    call->function = (int (*)(long, ...))function;
    memcpy(call->arguments, arguments, sizeof call->arguments);
    call->thread = spawn(make_call, call);
    while (!call->started) wait_until_blocked();
    check_still_blocked(call);
    return call;
}

void check_still_blocked(Blocked *call) {
    wait_until_blocked();
    if (call->returned) FAIL("%s should be blocked, but gave %d", call->name, (int)join(call->thread));
}

int finish(Blocked *call) {
    int result = join(call->thread);
    free(call);
    return result;
}
