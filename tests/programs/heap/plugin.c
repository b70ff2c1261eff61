/* Built under two names, so that the loader puts different code at the same address. */
#include "blocks.h"

DEFINE_SITE(NAME, malloc(SIZE))

int run(void)
{
    return !NAME();
}
