/*
 * Works for as many seconds of processor time as its first argument says. With a second, it then
 * waits for the end of its input.
 */
#include <stdio.h>
#include <stdlib.h>

#include "spin.h"

FRAME static void leaf(void)
{
    SPIN(100000);
}

FRAME static void work(double seconds)
{
    FOR_SECONDS(seconds)
    leaf();
}

int main(int argc, char **argv)
{
    work(strtod(argv[1], NULL));
    while (argc > 2 && getchar() != EOF)
        continue;
    return 0;
}
