/* A crash in a library that has no frame pointers, above words that earlier calls have left. */

#define KEPT __attribute__((noinline))

int lend(int (*work)(int), int depth);
int fail(int *nowhere);

#ifdef LIBRARY
int lend(int (*work)(int), int depth)
{
    volatile char untouched[512];
    untouched[511] = 1;
    return work(depth) + untouched[511];
}

int fail(int *nowhere)
{
    return *nowhere;
}
#else
static int *volatile nowhere;

/* What the loader has left on the stack depends on the processor, and on chance. */
KEPT void clear_stack(void)
{
    volatile char room[8192];
    for (unsigned i = 0; i < sizeof room; i++)
        room[i] = 0;
}

KEPT int returned(volatile int depth)
{
    return depth ? returned(depth - 1) + depth : 1;
}

KEPT int inner(int depth)
{
    return fail(nowhere) + depth;
}

KEPT int outer(int depth)
{
    return lend(inner, returned(depth)) + 1;
}

int main(void)
{
    clear_stack();
    /* The C library may have left a frame pointer, which a walk would follow before any scan. */
#if defined(__x86_64__) || defined(__i386__)
    __asm__ volatile("xor %ebp, %ebp");
#elif defined(__aarch64__)
    __asm__ volatile("mov x29, xzr");
#endif
    return outer(6) + 1;
}
#endif
