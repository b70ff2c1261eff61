/* SIMD routines with no tables, which align sp and keep the old one in the new frame. */
#ifdef __x86_64__
#define R(name) %r##name
#else
#define R(name) %e##name
#endif
#define BEGIN(name) .type name, @function; name:
#define END(name) .size name, . - name
/* The register that held the old sp changes only in the second round. */
#define LOOP(scratch) mov $3, R(dx); 1: dec R(dx); jz 2f; xor scratch, scratch; jmp 1b; 2:

    .text
    .globl _start
_start:
    xor %ebp, %ebp
    call all
#ifdef __x86_64__
    mov $60, %eax
    xor %edi, %edi
    syscall
#else
    mov $1, %eax
    xor %ebx, %ebx
    int $0x80
#endif
    hlt

/* It has a frame pointer and a table, so it shows whether the routines give that back. */
BEGIN(all)
    .cfi_startproc
    push R(bp)
    .cfi_adjust_cfa_offset __SIZEOF_POINTER__
    .cfi_rel_offset R(bp), 0
    mov R(sp), R(bp)
    .cfi_def_cfa_register R(bp)
    call slot_by_sp
    call slot_by_fp
    call slot_filled_by_fp
    call slot_of_an_offset
    call variable_size
    call reused_fp
    call two_copies
    call calls_without_frame
    leave
    .cfi_def_cfa R(sp), __SIZEOF_POINTER__
    .cfi_same_value R(bp)
    ret
    .cfi_endproc
END(all)

BEGIN(leaf)
    ret
END(leaf)

BEGIN(slot_by_sp)
    push R(bx)
    mov R(sp), R(ax)
    and $-32, R(sp)
    sub $160, R(sp)
    mov R(ax), 128(R(sp))
    LOOP(R(ax))
    call leaf
    mov 128(R(sp)), R(sp)
    pop R(bx)
    ret
END(slot_by_sp)

BEGIN(slot_by_fp)
    push R(bp)
    mov R(sp), R(ax)
    sub $4, R(sp)
    and $-16, R(sp)
    mov R(ax), (R(sp))
    mov R(sp), R(bp)
    lea -96(R(bp)), R(sp)
    push R(bx)
    LOOP(R(ax))
    call leaf
    pop R(bx)
    mov R(bp), R(sp)
    pop R(sp)
    pop R(bp)
    ret
END(slot_by_fp)

BEGIN(slot_filled_by_fp)
    push R(bp)
    mov R(sp), R(cx)
    sub $64, R(sp)
    and $-64, R(sp)
    mov R(sp), R(bp)
    mov R(cx), 16(R(bp))
    LOOP(R(cx))
    call leaf
    mov 16(R(bp)), R(sp)
    pop R(bp)
    ret
END(slot_filled_by_fp)

BEGIN(slot_of_an_offset)
    lea __SIZEOF_POINTER__(R(sp)), R(cx)
    push R(bp)
    sub $256, R(sp)
    and $-128, R(sp)
    mov R(cx), 8(R(sp))
    mov R(dx), R(bp)
    LOOP(R(cx))
    mov 8(R(sp)), R(cx)
    lea -2 * __SIZEOF_POINTER__(R(cx)), R(sp)
    pop R(bp)
    ret
END(slot_of_an_offset)

BEGIN(variable_size)
    mov R(sp), R(ax)
    lea 64(R(dx)), R(dx)
    sub R(dx), R(sp)
    mov R(ax), 32(R(sp))
    LOOP(R(ax))
    mov 32(R(sp)), R(sp)
    ret
END(variable_size)

BEGIN(reused_fp)
    push R(bp)
    mov R(sp), R(bp)
    and $-32, R(sp)
    sub $64, R(sp)
    mov R(bp), 40(R(sp))
    LOOP(R(bp))
    call leaf
    mov 40(R(sp)), R(bp)
    leave
    ret
END(reused_fp)

BEGIN(two_copies)
    push R(bx)
    mov R(sp), R(ax)
    mov R(ax), R(bx)
    and $-32, R(sp)
    LOOP(R(ax))
    mov R(bx), R(sp)
    pop R(bx)
    ret
END(two_copies)

/* As in x264's and x265's sums of differences. */
BEGIN(calls_without_frame)
    call leaf
    inc R(dx)
    call leaf
    ret
END(calls_without_frame)

    .section .note.GNU-stack, "", @progbits
