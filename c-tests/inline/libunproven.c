// Bytes of which nothing proves whether they are code.

#define CALL "mov $186, %eax\n syscall\n ret\n"

__asm__(".text\n"
        ".globl without_unwind_data, table_outside, table_inside, round_a_table\n"
        ".type without_unwind_data, @function\n .type round_a_table, @function\n"
        ".fill 80, 2, 0x0b0f\n"
        "without_unwind_data:\n" CALL
        "table_outside:\n" CALL
        "round_a_table:\n .cfi_startproc\n jmp 1f\n"
        "table_inside:\n" CALL
        "1:\n" CALL ".cfi_endproc\n");
