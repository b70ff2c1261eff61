/* x86-64 assembly whose DWARF entries are wrong in the ways that real libraries' are. */
#include "bare.h"

void interpreter(void), unnoted_push(void), unnoted_room(void (*callee)(void));

/* One entry, with one row, covers an interpreter and its frameless helpers. */
__asm__(".text\n"
        "interpreter: .cfi_startproc\n"
        "    sub $40, %rsp\n"
        ".cfi_def_cfa_offset 48\n"
        "    lea interpreter+4(%rip), %rax\n"
        "    mov %rax, 32(%rsp)\n" /* Where the row below looks, while in the helper. */
        "    jmp 1f\n"
        ".cfi_endproc\n"
        "1: .cfi_startproc\n"
        ".cfi_def_cfa_offset 48\n"
        "    call 2f\n"
        "    add $40, %rsp\n"
        "    ret\n"
        "2:  mov $3, %ecx\n"
        "3:  dec %ecx\n"
        "    jnz 3b\n"
        "    ret\n"
        ".cfi_endproc\n"

        "unnoted_push: .cfi_startproc\n"
        "    push $0\n"
        "    mov $3, %ecx\n"
        "1:  dec %ecx\n"
        "    jnz 1b\n"
        "    pop %rax\n"
        "    ret\n"
        ".cfi_endproc\n"

        "unnoted_room: .cfi_startproc\n"
        "    push $0\n"
        "    call *%rdi\n"
        "    call unnoted_push\n"
        "    add $8, %rsp\n"
        "    ret\n"
        ".cfi_endproc\n");

int main(void)
{
    interpreter();
    unnoted_push();
    unnoted_room(interpreter);
    return 0;
}
