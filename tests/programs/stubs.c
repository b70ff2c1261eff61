/* Spends its time on the way to a tiny function of libc. */
#include <stdlib.h>

#include "spin.h"

int main(void)
{
    FOR_SECONDS(0.2)
    {
        for (long i = 0; i < 100000; i++)
            sink += (unsigned)labs(i);
    }
    return 0;
}
