# An image that passes for x86-64, and says in its load configuration that it begins with arm64 code.

    .text
    .long 0xf90023fb, 0xf90027ff, 0xa9057bfd, 0xd65f03c0 # str; str; stp; ret
    .globl entry
    .seh_proc entry
entry:
    push %rbx
    .seh_pushreg %rbx
    .seh_endprologue
    pop %rbx
    ret
    .seh_endproc
    .balign 16, 0xcc

    .section .rdata, "dr"
    .balign 8
    .globl _load_config_used
_load_config_used:
    .long metadata - _load_config_used
    .fill 196
    .quad metadata
metadata:
    .long 1
    .rva code_map
    .long 2
    .fill 112
code_map:
    .long 0x1000 | 1, 16
    .long 0x1010 | 2, 16
