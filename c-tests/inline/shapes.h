// `syscall` instructions in each of the surroundings that need another kind of patch. Every function
// takes a call's number. The filler keeps padding, which a patch could use, out of reach.
#pragma once

#define FILLER ".fill 80, 2, 0x0b0f\n"
#define FUNCTION(name, body, after)                                                                \
    __asm__(".text\n.balign 16\n" FILLER ".globl " #name "\n.type " #name ", @function\n" #name ":\n"  \
            ".cfi_startproc\n" body ".cfi_endproc\n" after FILLER);                                \
    long name(long number, long entry);
#define MAY_JUMP_ANYWHERE "test %rdi, %rdi\n jns 9f\n jmp *%rsi\n 9:\n"

FUNCTION(after_a_long_instruction, "mov $0x12345, %edx\n mov %edi, %eax\n syscall\n ret\n", "")
FUNCTION(among_short_instructions, "mov %edi, %eax\n syscall\n mov %rax, %rdx\n ret\n", "")
FUNCTION(before_padding, MAY_JUMP_ANYWHERE "mov %edi, %eax\n syscall\n ret\n xchg %eax, %ebx\n.balign 16, 0x93\n ret\n", ".balign 16\n")
FUNCTION(beside_a_long_nop, MAY_JUMP_ANYWHERE "mov %edi, %eax\n .byte 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0\n syscall\n ret\n", "")
FUNCTION(with_no_room, MAY_JUMP_ANYWHERE "mov %edi, %eax\n syscall\n ret\n", "")
FUNCTION(after_a_relative_operand, "lea 1f(%rip), %rdx\n mov %edi, %eax\n syscall\n cmpb $0xc3, (%rdx)\n je 1f\n ud2\n 1: ret\n", "")

// Entries 0 to 2 make the call, and entry 3 returns the number itself.
#define ENTRIES "0: mov $0x12345, %edx\n 1: mov %edi, %eax\n 2: syscall\n 3: mov %rax, %rdx\n ret\n"
#define JUMP_BY_TABLE                                                                              \
    "mov %edi, %eax\n lea 8f(%rip), %rdx\n movslq (%rdx, %rsi, 4), %rcx\n add %rdx, %rcx\n jmp *%rcx\n" \
    ".pushsection .rodata\n.balign 4\n 8: .long 0f - 8b, 1f - 8b, 2f - 8b, 3f - 8b\n.popsection\n"
FUNCTION(in_a_switch, JUMP_BY_TABLE ENTRIES, "")

// Another function does the jumping, as the unwinder does to a landing pad.
FUNCTION(at_a_landing_pad, JUMP_BY_TABLE ".cfi_endproc\n.cfi_startproc\n.cfi_lsda 0x1b, 8b\n"
                           "0: xor %edx, %edx\n 1: mov %edi, %eax\n 2: syscall\n 3: mov %rax, %rdx\n ret\n", "")

#define SHAPES(each)                                                                               \
    each(after_a_long_instruction) each(among_short_instructions) each(before_padding) each(beside_a_long_nop) \
    each(with_no_room) each(after_a_relative_operand) each(in_a_switch) each(at_a_landing_pad)
