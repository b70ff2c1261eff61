/* A library with one busy function, whose name is given by -DNAME. */
#include "spin.h"

FRAME void NAME(void)
{
    SPIN(1000000);
}

void run_plugin(void)
{
    FOR_SECONDS(0.1)
    NAME();
}
