/* Places whose callers no copy of the stack can show, however large. Nothing here is run. */
    .text
/* Like OpenSSL's SHA-512 for AVX2, it keeps the old sp below the present one. */
    .type in_red_zone, @function
in_red_zone:
    .cfi_startproc
    .cfi_escape 0x0f, 5, 0x77, 0x78, 0x06, 0x23, 8 /* The CFA is [rsp - 8] + 8. */
    ud2
    .cfi_endproc
    .size in_red_zone, . - in_red_zone

/* Like Boost's jump_fcontext, it takes another stack, and has no table. */
    .type switch_fiber, @function
switch_fiber:
    mov %rsp, %rax
    mov %rdi, %rsp
after_switch:
    pop %r8
    jmp *%r8
    .size switch_fiber, . - switch_fiber

    .section .note.GNU-stack, "", @progbits
