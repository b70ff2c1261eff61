/* Most of its time goes to prologues, epilogues and a stub. */
#include <stdlib.h>

#include "spin.h"

FRAME long tiny(long number)
{
    return labs(number) + 1;
}

FRAME void caller(void)
{
    for (long i = 0; i < 100000; i++)
        sink += (unsigned)tiny(i);
}

int main(void)
{
    FOR_SECONDS(0.2)
    caller();
    return 0;
}
