/* A unit with lines and no functions. */
    .text
    .globl bare
bare:
    nop /* BARE */
    ret
    .section .note.GNU-stack, "", @progbits
