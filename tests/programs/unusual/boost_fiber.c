/* Work in a Boost.Context fiber, through the two functions that its C++ classes are made of. */
#include <stddef.h>

struct transfer {
    void *context, *data;
};

void *make_fcontext(void *top, size_t size, void (*function)(struct transfer));
struct transfer jump_fcontext(void *context, void *data);

static volatile long sink;

__attribute__((noinline)) void work(void)
{
    sink++;
}

__attribute__((noinline)) static void in_fiber(struct transfer from)
{
    while (from.context)
        work();
}

int main(void)
{
    static char stack[1 << 16];
    jump_fcontext(make_fcontext(stack + sizeof stack, sizeof stack, in_fiber), NULL);
    return 0;
}
