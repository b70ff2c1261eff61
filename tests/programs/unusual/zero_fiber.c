/* Starts a fiber as Ruby does, with a zero for its return address. GAP and FIRST vary that. */
#include <stdlib.h>

#ifndef FIRST
#define FIRST endless
#define GAP 0
#endif

static volatile long sink;

__attribute__((noinline)) void work(long step)
{
    sink += step;
#ifdef ALLOCATES
    void *volatile block = malloc(1 << 20);
    if (block)
        exit(0);
#endif
}

/* gcc would see through a direct call, and save no register. */
static void (*volatile call)(long) = work;

void endless(void)
{
    for (long step = sink;;)
        call(step);
}

void returning(void)
{
    for (long step = sink; sink >= 0;)
        call(step);
}

void jumping(void)
{
    for (long step = sink; sink >= 0;)
        call(step);
    work(0);
}

/* D's has this name. */
void fiber_entryPoint(void)
{
    for (long step = sink; sink >= 0;)
        call(step);
    work(1);
}

/* As if it had overrun its buffer with zeros. */
void smashed(void)
{
    volatile char buffer[16] = {0};
    for (long step = sink;;)
        call(step + buffer[0]);
}

int main(void)
{
    static _Alignas(4096) char stack[1 << 20];
    __asm__ volatile("mov %0, %%rsp; push $0; jmp *%1"
                     :
                     : "r"(stack + sizeof stack / 2 - GAP), "r"(FIRST));
}
