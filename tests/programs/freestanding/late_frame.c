/* A frame too large for compact unwind's own field, whose prologue follows an early return. */
#include <stddef.h>

static volatile char sink;

__attribute__((noinline)) static void use(volatile char *bytes, size_t size)
{
    bytes[size] = sink;
    sink = bytes[size];
}

__attribute__((noinline)) void with_late_frame(size_t size)
{
    if (sink == 7 || size > 1000)
        return;
    volatile char bytes[3000];
    use(bytes, size);
    use(bytes, size + 1);
}

int entry(const void *input, size_t size)
{
    with_late_frame(size + !input);
    return 0;
}
