/* A program with an allocator linked in, whose function is called NAME. */
#include <stddef.h>

__attribute__((noinline, weak)) void *NAME(size_t size)
{
    static _Alignas(16) char arena[1 << 20];
    static size_t used;
    return arena + (used += (size + 15) / 16 * 16) - (size + 15) / 16 * 16;
}

void free(void *block)
{
    (void)block;
}

int main(void)
{
    return !NAME(500000);
}
