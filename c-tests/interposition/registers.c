// A system call through glibc changes no more registers or stack than the kernel would.
#include "check.h"
#include <dlfcn.h>

enum { THREADS = 8, ROUNDS = 30, RED_ZONE_WORDS = 16 };

typedef struct {
    uint64_t vectors[16][4];           // offset 0
    uint64_t red_zone[RED_ZONE_WORDS]; // offset 512
    uint64_t integers[10];             // offset 640: rbx, rbp, r12 to r15, rdx, r10, r8, r9
} State;

// Loads `state`, makes system call `number` with `argument` and 0 through glibc's syscall(), and
// stores the state back. syscall() is a leaf that only shuffles arguments, so the 128 bytes
// under its return address are its red zone, and every vector register goes through it untouched.
long call_with_state(State *state, long number, const void *argument, bool wide, void *syscall_function);
__asm__(".text\n"
        "call_with_state:\n"
        "  .irp r,rbx,rbp,r12,r13,r14,r15,rdi,rcx\n push %\\r\n .endr\n"
        "  pushq 712(%rdi)\n" // The seventh argument, which syscall() loads into r9.
        "  .irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n"
        "    mov 512+8*\\n(%rdi), %rax\n mov %rax, -136+8*\\n(%rsp)\n"
        "    movdqu 32*\\n(%rdi), %xmm\\n\n"
        "    test %cl, %cl\n jz 1f\n vmovdqu 32*\\n(%rdi), %ymm\\n\n 1:\n"
        "  .endr\n"
        "  mov %r8, %rax\n"
        "  .set at, 640\n .irp r,rbx,rbp,r12,r13,r14,r15,rcx,r8,r9\n mov at(%rdi), %\\r\n .set at, at+8\n .endr\n"
        "  mov %rsi, %rdi\n mov %rdx, %rsi\n xor %edx, %edx\n"
        "  call *%rax\n"
        "  mov 16(%rsp), %rdi\n"
        "  .set at, 640\n .irp r,rbx,rbp,r12,r13,r14,r15,rdx,r10,r8,r9\n mov %\\r, at(%rdi)\n .set at, at+8\n .endr\n"
        "  .irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n"
        "    mov -136+8*\\n(%rsp), %rcx\n mov %rcx, 512+8*\\n(%rdi)\n"
        "    movdqu %xmm\\n, 32*\\n(%rdi)\n"
        "    cmpb $0, 8(%rsp)\n je 1f\n vmovdqu %ymm\\n, 32*\\n(%rdi)\n 1:\n"
        "  .endr\n"
        "  add $24, %rsp\n"
        "  .irp r,r15,r14,r13,r12,rbp,rbx\n pop %\\r\n .endr\n"
        "  ret\n");

static long tested_call;
static bool wide;

static void *keep_state(void *index) {
    void *resolved = dlsym(RTLD_DEFAULT, "syscall"); // Lazy binding would use the stack itself.
    unsigned seed = AS_INT(index);
    for (int round = 0; round < ROUNDS; round++) {
        State before, after;
        for (size_t i = 0; i < sizeof before; i++) ((char *)&before)[i] = rand_r(&seed);
        after = before;
        MUST(call_with_state(&after, tested_call, &(struct timespec){0, 50000}, wide, resolved));
        CHECK(memcmp(before.integers, after.integers, sizeof before.integers) == 0);
        CHECK(memcmp(before.red_zone, after.red_zone, sizeof before.red_zone) == 0);
        CHECK(memcmp(before.vectors, after.vectors, sizeof before.vectors) == 0);
    }
    return NULL;
}

static void check_calls(void) {
    long calls[] = {SYS_getppid, SYS_gettid, SYS_sched_yield, SYS_nanosleep};
    for (int i = 0; i < COUNT(calls); i++) {
        tested_call = calls[i];
        pthread_t *threads = spawn_all(THREADS, keep_state);
        keep_state(AS_POINTER(THREADS));
        join_all(threads, THREADS);
    }
}

TEST_ON_MAIN(integer_and_xmm_registers_and_the_red_zone) { check_calls(); }

TEST_ON_MAIN(ymm_registers) {
    wide = __builtin_cpu_supports("avx");
    if (!wide) skip("AVX");
    check_calls();
}
