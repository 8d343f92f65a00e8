// A call that is made inline has the same effects as one through glibc.
#include "../signals/handlers.h"
#include "blocked.h"
#include "futex.h"
#include "inline.h"
#include <sys/ioctl.h>

static long read_inline(long fd) {
    char byte;
    long result = inline_call(SYS_read, fd, (long)&byte, 1, 0);
    return result == 1 ? byte : result;
}

static Pair pair;
static void *read_pair(void *unused __attribute__((unused))) { return AS_POINTER(read_inline(pair.in)); }

TEST(a_read_parks) {
    enum { READERS = 200 };
    pair = tcp_pair();
    pthread_t *readers = spawn_all(READERS, read_pair);
    wait_until_blocked();
    check_few_kernel_threads();
    for (int i = 0; i < READERS; i++) put_byte(pair.out, 2);
    CHECK_EQ(join_all(readers, READERS), 2 * READERS);
}

TEST(a_change_of_flags_is_seen) {
    pair = tcp_pair();
    CHECK_EQ(inline_call(SYS_ioctl, pair.in, FIONBIO, (long)&(int){1}, 0), 0);
    CHECK_ERRNO(read(pair.in, &(char){0}, 1), EAGAIN);
    CHECK_EQ(inline_call(SYS_fcntl, pair.in, F_SETFL, 0, 0), 0);
    Blocked *reader = BLOCK(read, pair.in, &(char){0}, 1);
    put_byte(pair.out, 'x');
    CHECK_EQ(finish(reader), 1);
}

TEST(a_number_that_was_closed_can_be_another_file) {
    pair = tcp_pair();
    Pair next = pipe_pair();
    CHECK_EQ(poll(&(struct pollfd){pair.in, POLLIN, 0}, 1, 1), 0);
    CHECK_EQ(inline_call(SYS_close, pair.in, 0, 0, 0), 0);
    CHECK_EQ(inline_call(SYS_dup2, next.in, pair.in, 0, 0), pair.in);
    Blocked *reader = BLOCK(read, pair.in, &(char){0}, 1);
    put_byte(next.out, 'x');
    CHECK_EQ(finish(reader), 1);
}

TEST(a_futex_wake_finds_a_waiter_that_used_glibc) {
    static int word;
    Blocked *waiter = BLOCK(futex_wait, &word, 0);
    CHECK_EQ(inline_call(SYS_futex, (long)&word, FUTEX_WAKE_PRIVATE, 1, 0), 1);
    CHECK_EQ(finish(waiter), 0);
}

static atomic_int reader_id;

static void *note_id_and_read(void *unused) {
    reader_id = inline_call(SYS_gettid, 0, 0, 0, 0);
    return read_pair(unused);
}

TEST(a_signal_ends_a_read_or_restarts_it) {
    pair = pipe_pair();
    for (int restarts = 0; restarts < 2; restarts++) {
        handle(SIGUSR1, restarts ? SA_RESTART : 0, record);
        pthread_t reader = spawn(note_id_and_read, NULL);
        wait_until_blocked();
        CHECK_EQ(inline_call(SYS_tgkill, getpid(), reader_id, SIGUSR1, 0), 0);
        wait_until_blocked();
        if (restarts) put_byte(pair.out, 'x');
        CHECK_EQ(join(reader), restarts ? 'x' : -EINTR);
    }
}

// Such a thread makes its calls inline because it cannot use glibc.
TEST(a_thread_with_a_thread_pointer_of_its_own_can_make_calls) {
    static char stack[1 << 16] __attribute__((aligned(16)));
    pair = pipe_pair();
    long flags = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SETTLS, result = SYS_clone;
    register long tls __asm__("r8") = 0, fd __asm__("r9") = pair.out;
    __asm__ volatile("syscall\n test %%eax, %%eax\n jnz 1f\n"
                     "push $'x'\n mov %%r9, %%rdi\n mov %%rsp, %%rsi\n mov $1, %%edx\n mov %[write], %%eax\n syscall\n"
                     "xor %%edi, %%edi\n mov %[exit], %%eax\n syscall\n 1:"
                     : "+a"(result)
                     : "D"(flags), "S"(stack + sizeof stack), "r"(tls), "r"(fd), [write] "i"(SYS_write), [exit] "i"(SYS_exit)
                     : "rcx", "r11", "memory");
    CHECK_OP(result, >, 0);
    CHECK_EQ(get_byte(pair.in), 'x');
    CHECK_EQ(inline_call(SYS_gettid, 0, 0, 0, 0), thread_id());
}
