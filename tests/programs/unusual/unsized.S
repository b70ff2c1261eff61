/* An exported function with no size and no table, and then one that stripping leaves nameless. */
#if defined __x86_64__
#define BRANCH(target) jz target
#define RETURN ret
#define CALL(target) call target
#define TAIL_CALL jmp *%rax
#elif defined __aarch64__
#define BRANCH(target) cbz x0, target
#define RETURN ret
#define CALL(target) bl target
#define TAIL_CALL br x1
#else
#define BRANCH(target) beq target
#define RETURN bx lr
#define CALL(target) bl target
#define TAIL_CALL bx r1
    .syntax unified
    .thumb
#endif

    .text
    .globl exported
    .type exported, %function
exported:
    BRANCH(.Lpast_return)
    RETURN
.Lpast_return:
    CALL(private)
    nop
    TAIL_CALL
    .type private, %function
private:
    nop
    RETURN
    .section .note.GNU-stack, "", %progbits
