// An inline call that parks keeps the flags, the red zone and every register that the kernel would.
#include "inline.h"

enum { THREADS = 8, ROUNDS = 30, ARITHMETIC_FLAGS = 0x8d5 };

typedef struct {
    uint64_t vectors[32][8]; // offset 0
    uint64_t red_zone[16];   // offset 2048
    uint64_t integers[8];    // offset 2176: rbx, r12 to r15, r10, r8, r9
    uint64_t masks[8];       // offset 2240
    uint64_t flags;          // offset 2304
    int64_t x87;             // offset 2312
} State;

#define LOW "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15"
#define ALL LOW ",16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31"
#define EACH(list, code) ".irp n," list "\n" code "\n.endr\n"
#define INTEGERS(code) ".set at, 2176\n" EACH("rbx,r12,r13,r14,r15,r10,r8,r9", code "\n.set at, at+8")

// Loads `state`, sleeps for `time`, and stores the state back.
#define SLEEPER(name, load, store)                                                                 \
    void name(State *state, const struct timespec *time);                                          \
    __asm__(".text\n" #name ":\n.cfi_startproc\n" EACH("rbx,rbp,r12,r13,r14,r15", "push %\\n")     \
            "mov %rdi, %rbp\n mov %rsi, %rdi\n mov $0, %esi\n pushq 2304(%rbp)\n popfq\n"          \
            EACH(LOW, "mov 2048+8*\\n(%rbp), %rax\n mov %rax, -128+8*\\n(%rsp)")                   \
            load INTEGERS("mov at(%rbp), %\\n") "fildq 2312(%rbp)\n"                               \
            "mov $35, %eax\n syscall\n"                                                            \
            store INTEGERS("mov %\\n, at(%rbp)") "fistpq 2312(%rbp)\n"                             \
            EACH(LOW, "mov -128+8*\\n(%rsp), %rax\n mov %rax, 2048+8*\\n(%rbp)")                   \
            "pushfq\n popq 2304(%rbp)\n" EACH("r15,r14,r13,r12,rbp,rbx", "pop %\\n") "ret\n.cfi_endproc\n");

SLEEPER(with_sse, EACH(LOW, "movdqu 64*\\n(%rbp), %xmm\\n"), EACH(LOW, "movdqu %xmm\\n, 64*\\n(%rbp)"))
SLEEPER(with_avx, EACH(LOW, "vmovdqu 64*\\n(%rbp), %ymm\\n"), EACH(LOW, "vmovdqu %ymm\\n, 64*\\n(%rbp)"))
SLEEPER(with_avx512, EACH(ALL, "vmovdqu64 64*\\n(%rbp), %zmm\\n") EACH("0,1,2,3,4,5,6,7", "kmovw 2240+8*\\n(%rbp), %k\\n"),
        EACH(ALL, "vmovdqu64 %zmm\\n, 64*\\n(%rbp)") EACH("0,1,2,3,4,5,6,7", "kmovw %k\\n, 2240+8*\\n(%rbp)"))

static void (*sleeper)(State *, const struct timespec *);

static void *keep_state(void *index) {
    unsigned seed = AS_INT(index);
    for (int round = 0; round < ROUNDS; round++) {
        State before, after;
        for (size_t i = 0; i < sizeof before; i++) ((char *)&before)[i] = rand_r(&seed);
        before.flags &= ARITHMETIC_FLAGS;
        after = before;
        sleeper(&after, &(struct timespec){0, 50000});
        after.flags &= ARITHMETIC_FLAGS;
        CHECK_EQ(after.flags, before.flags);
        CHECK_EQ(after.x87, before.x87);
        CHECK(memcmp(&before, &after, sizeof before) == 0);
    }
    return expect_fiber(NULL);
}

static void check_with(void (*chosen)(State *, const struct timespec *)) {
    sleeper = chosen;
    join_all(spawn_all(THREADS, keep_state), THREADS);
}

TEST(sse) { check_with(with_sse); }

TEST(avx) {
    if (!__builtin_cpu_supports("avx")) skip("AVX");
    check_with(with_avx);
}

TEST(avx512) {
    if (!__builtin_cpu_supports("avx512f")) skip("AVX-512");
    check_with(with_avx512);
}
