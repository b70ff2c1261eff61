/* Spins under a recursion whose frames are only a return address, so that 64 KB hold 8,000. */
#include <stdlib.h>

__attribute__((noinline)) void spin(void)
{
    for (volatile int turn = 0; turn < 60000000; turn++)
        continue;
}

void descend(long depth);

/* Calls `spin` under `depth` frames of its own. An even depth keeps the stack aligned. */
__asm__(".text\n"
        ".type descend, @function\n"
        "descend: .cfi_startproc\n"
        "    dec %rdi\n"
        "    jz 1f\n"
        "    call descend\n"
        "    ret\n"
        "1:  call spin\n"
        "    ret\n"
        ".cfi_endproc\n"
        ".size descend, . - descend\n");

int main(int argc, char **argv)
{
    descend(strtol(argv[argc - 1], NULL, 10));
    return 0;
}
