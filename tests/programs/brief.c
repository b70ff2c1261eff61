/* Works for as many seconds of processor time as its argument says, three calls deep. */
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

int main(__attribute__((unused)) int argc, char **argv)
{
    work(strtod(argv[1], NULL));
    return 0;
}
