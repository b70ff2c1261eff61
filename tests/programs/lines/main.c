/* A program of two units, in which most of the time goes to inlined code. */
#include "shared.h"

volatile int sink;

__attribute__((noinline)) void physical(int rounds)
{
    middle(rounds); /* PHYSICAL */
}

int main(int argc, char **argv)
{
    (void)argv;
    for (int i = 0; i < 100; i++)
        physical(argc * 3000000); /* MAIN */
    return other_half(argc) & 0;
}
