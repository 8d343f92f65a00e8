// System calls that the library cannot see, and that so concern the kernel thread under the caller.
// It patches every loaded object, so the instruction is written at run time, into memory that belongs to none.
#pragma once
#include <string.h>
#include <sys/mman.h>

typedef long (*DirectCall)(long number, long, long, long, long, long);
static DirectCall direct_call_code;

// Runs first, since a test may later forbid new code or use up the address space.
__attribute__((constructor(101))) static void write_direct_call(void) {
    static const unsigned char code[] = {
        0x48, 0x89, 0xf8, // mov rax, rdi
        0x48, 0x89, 0xf7, // mov rdi, rsi
        0x48, 0x89, 0xd6, // mov rsi, rdx
        0x48, 0x89, 0xca, // mov rdx, rcx
        0x4d, 0x89, 0xc2, // mov r10, r8
        0x4d, 0x89, 0xc8, // mov r8, r9
        0x0f, 0x05,       // syscall
        0xc3,             // ret
    };
    void *page = mmap(NULL, sizeof code, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page != MAP_FAILED && mprotect(memcpy(page, code, sizeof code), sizeof code, PROT_READ | PROT_EXEC) == 0)
        direct_call_code = (DirectCall)page;
}

// Gives minus the error, and leaves errno alone. Where new code is forbidden, so are the library's patches.
static inline long direct_call5(long number, long first, long second, long third, long fourth, long fifth) {
    if (direct_call_code) return direct_call_code(number, first, second, third, fourth, fifth);
    register long r10 __asm__("r10") = fourth, r8 __asm__("r8") = fifth;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(first), "S"(second), "d"(third), "r"(r10), "r"(r8)
                     : "rcx", "r11", "memory");
    return number;
}

static inline long direct_call(long number, long first, long second, long third, long fourth) {
    return direct_call5(number, first, second, third, fourth, 0);
}
