#include "shared.h"

__attribute__((cold, noinline)) static void rarely(int x)
{
    middle(x * 2);
}

int other_half(int x)
{
    if (x > 100)
        rarely(x);
    middle(x); /* OTHER */
    return sink;
}
