/* Starts a fiber as Ruby does, with a zero for its return address. GAP and FIRST vary that. */
#include <stdlib.h>

static volatile long sink;

__attribute__((noinline)) void work(long step)
{
    sink += step;
#ifdef ALLOCATES
    void *volatile block = malloc(1 << 20);
    exit(!block);
#endif
}

/* gcc would see through a direct call, and save no register. */
static void (*volatile call)(long) = work;

void saving(void)
{
    for (long step = sink; step >= 0;)
        call(step);
}

/* As if it had overrun its buffer with zeros. */
void smashed(void)
{
    volatile char buffer[16] = {0};
    for (long step = sink; step >= 0;)
        call(step + buffer[0]);
}

int main(void)
{
    static _Alignas(4096) char stack[1 << 20];
    __asm__ volatile("mov %0, %%rsp; push $0; jmp *%1"
                     :
                     : "r"(stack + sizeof stack / 2 - GAP), "r"(FIRST));
}
