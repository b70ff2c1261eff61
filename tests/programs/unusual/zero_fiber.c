/* Starts a fiber as Ruby does, with a zero for its return address. GAP and FIRST vary that. */
static volatile long sink;

__attribute__((noinline)) void work(void)
{
    sink++;
}

void endless(void)
{
    for (;;)
        work();
}

void returning(void)
{
    while (sink >= 0)
        work();
}

__attribute__((noinline)) void elsewhere(void)
{
    sink--;
}

void jumping(void)
{
    while (sink >= 0)
        work();
    elsewhere();
}

/* D's has this name. */
void fiber_entryPoint(void)
{
    while (sink > -2)
        work();
    elsewhere();
}

int main(void)
{
    static _Alignas(4096) char stack[1 << 16];
    __asm__ volatile("mov %0, %%rsp; push $0; jmp *%1"
                     :
                     : "r"(stack + sizeof stack / 2 - GAP), "r"(FIRST));
}
