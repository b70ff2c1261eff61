/* Assembly with two epilogues, whose table forgets that the second still has its frame. */
#include <stdlib.h>

void two_epilogues(long rounds);

__asm__(".text\n"
        ".type two_epilogues, @function\n"
        "two_epilogues:\n"
        ".cfi_startproc\n"
        "    push $0\n"
        ".cfi_def_cfa_offset 16\n"
        "    test %rdi, %rdi\n"
        "    jnz 1f\n"
        "    pop %rax\n"
        ".cfi_def_cfa_offset 8\n"
        "    ret\n"
        "1:  dec %rdi\n"
        "    jnz 1b\n"
        "    lea 2f(%rip), %rax\n" /* Hides the way to the return, which would correct the table. */
        "    jmp *%rax\n"
        "2:  pop %rax\n"
        "    ret\n"
        ".cfi_endproc\n"
        ".size two_epilogues, . - two_epilogues\n");

int main(int argc, char **argv)
{
    two_epilogues(argc > 1 ? strtol(argv[1], NULL, 10) : 0);
    return 0;
}
