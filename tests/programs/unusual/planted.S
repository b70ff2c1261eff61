/* What a fiber's first function returns to, in the manner of Boost.Context, and a near miss. */
#if defined __x86_64__ || defined __i386__
#define RETURN ret
#define CALL(target) call target
#define EXIT_WITH_ZERO xor %edi, %edi; call leave_process; hlt
#define FRAME push $0
#elif defined __aarch64__
#define RETURN ret
#define CALL(target) bl target
#define EXIT_WITH_ZERO mov x0, #0; bl leave_process
#define FRAME stp x29, x30, [sp, #-16]!
#else
#define RETURN bx lr
#define CALL(target) bl target
#define EXIT_WITH_ZERO movs r0, #0; bl leave_process
#define FRAME push {r4, lr}
    .syntax unified
    .cfi_sections .eh_frame
#endif

    .text
    .type fiber, %function
fiber:
    .cfi_startproc
    RETURN
    .cfi_endproc
    .size fiber, . - fiber
    .fill 8, 1, 0
    RETURN
planted:
    EXIT_WITH_ZERO
    .fill 8, 1, 0
    RETURN
ordinary:
    FRAME
    CALL(leave_process)
    .fill 32, 1, 0
leave_process:
    .fill 8, 1, 0
    .section .note.GNU-stack, "", %progbits
