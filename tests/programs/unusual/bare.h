/* The start of a program with no C library, so that stepping through it takes few steps. */
#ifndef BARE_H
#define BARE_H

#define KEPT __attribute__((noinline, used))

int main(void);

KEPT __attribute__((noreturn)) static void quit(void)
{
#if defined __x86_64__
    __asm__ volatile("syscall" : : "a"(60), "D"(0));
#elif defined __i386__
    __asm__ volatile("int $0x80" : : "a"(1), "b"(0));
#elif defined __aarch64__
    __asm__ volatile("mov x0, #0; mov x8, #93; svc #0");
#else
    __asm__ volatile("movs r0, #0; movs r7, #1; svc #0");
#endif
    __builtin_trap();
}

#if defined __x86_64__ || defined __i386__
__asm__(".text; .globl _start; _start: xor %ebp, %ebp; call main; call quit; hlt");
#elif defined __aarch64__
__asm__(".text; .globl _start; _start: mov x29, #0; mov x30, #0; bl main; bl quit");
#else
__asm__(".text; .globl _start; .type _start, %function; _start: mov lr, #0; bl main; bl quit");
#endif

#endif
